// The rules of the nodes that multiply matrices.
#include "ggml/rules.hpp"
#include "ops/linear/solve.hpp"
#include "ops/linear/streams.hpp"
#include "ops/matmul/product.hpp"
#include "ops/matmul/view_product.hpp"
#include "ops/rope/hadamard.hpp"

namespace kiln::ggml {
namespace {

constexpr int hint_for_matrix = 1;

/// ggml ranks the forms that x may be rounded to. Its hint for sums needs no look: they are always f32.
ops::Rounding hinted_rounding(Node& node) {
  constexpr int hint_for_sums = 0, hint_for_x = 3;
  node.ignore_parameters({hint_for_sums, hint_for_matrix});
  constexpr int no_hint = 0, bf16 = 15, eight_bits = 30, four_bits = 40;
  const int rank = node.integer(hint_for_x);
  if (rank == no_hint || rank >= four_bits) return ops::Rounding::any;
  if (rank >= eight_bits) return ops::Rounding::int8;
  // kiln scales x before it becomes f16, and so keeps the range of bf16.
  return rank >= bf16 ? ops::Rounding::f16 : ops::Rounding::none;
}

/// f32 matrices in a model are mostly routers and indexers. Their results decide choices, which rounding to f16 would
/// now and then change. So they stay in f32 while that costs about as much as a launch; beyond, they get the 11 bits
/// that ggml-cuda's TF32 has.
ops::Rounding rounding_of(Node& node, const Tensor& a, const Tensor& y) {
  constexpr std::int64_t most_exact_terms = 1 << 25;
  const bool exact =
      ops::is(a, Format::f32) && ops::elements_of(y) <= most_exact_terms / std::max<std::int64_t>(a.sizes[0], 1);
  const ops::Rounding hinted = hinted_rounding(node);
  return exact ? ops::Rounding::none : hinted;
}

/// The hint says what the matrix holds, so it is not read. One too large for a warp is multiplied as any other.
bool is_taken_as_hadamard(Node& node) {
  constexpr int hadamard = 1;
  if (node.integer(hint_for_matrix) != hadamard) return false;
  const ops::Sizes matrix = node.sizes_of_source(0);
  const Tensor x = node.source(1);
  ops::Operation transform = ops::Hadamard{node.result(), x, static_cast<int>(x.sizes[0])};
  if (matrix[1] != x.sizes[0] || !transform.objection().empty()) return false;
  (void)hinted_rounding(node);
  node.emit(std::move(transform));
  return true;
}

void weights_product(Node& node) {
  if (is_taken_as_hadamard(node)) return;
  const Tensor a = node.source(0), x = node.source_as(1, Format::f32), y = node.result();
  const ops::Rounding rounding = rounding_of(node, a, y);
  const bool persistent = node.may_repack_source(0);
  // Weights that the host sends for one batch are repacked each time, and so need no kernels of their own.
  if (a.sizes[2] == 1 && (persistent || (ops::is_quantized(a) && !node.source_is_view(0)))) {
    ops::Operation product = ops::Product{.parts = {{y, {a}}}, .x = x, .rounding = rounding, .persistent = persistent};
    if (product.objection().empty()) return node.emit(std::move(product));
  }
  node.emit(ops::ViewProduct{y, a, x, rounding});
}

void experts_product(Node& node) {
  const Tensor a = node.dense_source(0), x = node.source_as(1, Format::f32), experts = node.dense_source(2),
               y = node.result();
  node.emit(ops::Product{.parts = {{y, {a}}},
                         .x = x,
                         .experts = experts,
                         .rounding = rounding_of(node, a, y),
                         .persistent = node.may_repack_source(0)});
}

void solve(Node& node) {
  const Tensor a = node.source(0), b = node.source(1);
  node.emit(ops::SolveTriangular{node.result(), a, b});
}

void merge_streams(Node& node) {
  constexpr int scale = 0, gated = 1;
  const Tensor x = node.source(0), weights = node.source(1);
  node.emit(ops::MergeStreams{node.result(), x, weights, node.real(scale), node.integer(gated) != 0});
}

void spread_to_streams(Node& node) {
  const Tensor x = node.source(0), streams = node.source(1), gains = node.source(2), mixing = node.source(3);
  node.emit(ops::SpreadToStreams{node.result(), x, streams, gains, mixing});
}

/// The sources also hold what two other nodes need, and that comes first.
void balance_mixing(Node& node) {
  constexpr int epsilon = 0, rounds = 1;
  const auto after = [&](int source, int skipped) {
    const Tensor all = node.source(source);
    return ops::sliced(all, 0, skipped, all.sizes[0] - skipped);
  };
  const Tensor logits = after(0, 8), scale = ops::sliced(after(1, 2), 0, 0, 1), bias = after(2, 8);
  node.emit(ops::BalanceMixing{node.result(), logits, scale, bias, node.real(epsilon), node.integer(rounds)});
}

}  // namespace

Rules product_rules() {
  return {
      {"MUL_MAT", weights_product},   {"MUL_MAT_ID", experts_product},     {"SOLVE_TRI", solve},
      {"DSV4_HC_PRE", merge_streams}, {"DSV4_HC_POST", spread_to_streams}, {"DSV4_HC_COMB", balance_mixing},
  };
}

}  // namespace kiln::ggml
