// The rules of the nodes that carry a state from token to token. Each result holds y, and then the last states.
#include <cmath>

#include "ggml/rules.hpp"
#include "ops/recurrent/recurrence.hpp"
#include "ops/recurrent/short_convolution.hpp"

namespace kiln::ggml {
namespace {

using ops::Update;

Tensor as_dense(const Tensor& tensor, const ops::Sizes& sizes) {
  require(ops::is_dense(tensor) && ops::elements_of(tensor) == ops::elements_of({.sizes = sizes}), "on these operands");
  return ops::reshaped(tensor, sizes);
}

/// Older hosts leave the number of snapshots at 0. If they want several, which they order otherwise, the result's size
/// is not that of one, and the node is declined.
void emit(Node& node, ops::Recurrence r, const Tensor& table, std::int64_t snapshots) {
  snapshots = std::max<std::int64_t>(snapshots, 1);
  const auto [rows, heads, tokens, sequences] = r.v.sizes;
  const std::int64_t size = r.k.sizes[0] * rows * heads, outputs = ops::elements_of(r.v);
  const Tensor all = as_dense(node.result(), {outputs + size * sequences * snapshots, 1, 1, 1});
  r.y = ops::reshaped(all, r.v.sizes);
  r.states.table = as_dense(table, {size, ops::elements_of(table) / size, 1, 1});
  r.states.last = ops::reshaped(ops::sliced(all, 0, outputs, 0), {size, sequences, std::min(snapshots, tokens), 1});
  node.emit(r);
}

void short_convolution(Node& node) {
  const Tensor x = node.source(0), weights = node.source(1);
  node.emit(ops::ShortConvolution{node.result(), ops::transposed(x), weights});
}

void delta_net(Node& node) {
  ops::Recurrence r{
      .v = node.source(2), .q = node.source(0), .k = node.source(1), .gate = node.source(3), .rate = node.source(4)};
  r.scale = 1 / std::sqrt(static_cast<float>(r.v.sizes[0]));
  emit(node, r, node.source(5), node.integer(0));
}

void selective_scan(Node& node) {
  emit(node,
       {.update = Update::mamba,
        .v = node.source(1),
        .q = node.source(5),
        .k = node.source(4),
        .gate = node.source(3),
        .rate = ops::one_a_row(node.source(2)),
        .states = {.rows = node.dense_source(6)}},
       node.source(0), node.integer(0));
}

/// RWKV and its kin number the tokens of all sequences together.
struct BySequence {
  Node& node;
  Tensor states;

  Tensor operator()(int source) const {
    const Tensor x = node.source(source);
    return as_dense(x, {x.sizes[0], x.sizes[1], x.sizes[2] / states.sizes[1], states.sizes[1]});
  }
};

void linear_attention(Node& node) {
  const BySequence in{node, node.source(4)};
  emit(node,
       {.update = Update::linear,
        .v = in(1),
        .q = in(2),
        .k = in(0),
        .gate = in(3),
        .keys_outermost = true,
        .scale = node.real(0)},
       in.states, 1);
}

void wkv6(Node& node) {
  const BySequence in{node, node.source(5)};
  const Tensor k = in(0), bonus = as_dense(node.source(3), {k.sizes[0], k.sizes[1], 1, 1});
  emit(node,
       {.update = Update::wkv6, .v = in(1), .q = in(2), .k = k, .gate = in(4), .first = bonus, .keys_outermost = true},
       in.states, 1);
}

void wkv7(Node& node) {
  const BySequence in{node, node.source(6)};
  emit(node,
       {.update = Update::wkv7, .v = in(3), .q = in(0), .k = in(2), .gate = in(1), .first = in(4), .second = in(5)},
       in.states, 1);
}

}  // namespace

Rules recurrent_rules() {
  return {
      {"SSM_CONV", short_convolution},
      {"GATED_DELTA_NET", delta_net},
      {"SSM_SCAN", selective_scan},
      {"GATED_LINEAR_ATTN", linear_attention},
      {"RWKV_WKV6", wkv6},
      {"RWKV_WKV7", wkv7},
  };
}

}  // namespace kiln::ggml
