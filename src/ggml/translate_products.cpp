// The nodes that multiply matrices.
#include <limits>

#include "formats/weights.hpp"
#include "ggml/launch.hpp"
#include "ggml/node.hpp"
#include "ops/attention/operands.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/tensor.hpp"

namespace kiln::ggml {
namespace {

template <class Check>
bool passes(const Check& check) {
  try {
    check();
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// ggml ranks the forms that x may be rounded to. Its hint for the sums needs no look: they are always f32.
ops::Rounding hinted_rounding(const Node& node) {
  constexpr int hint_for_x = 3;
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
ops::Rounding rounding_of(const Node& node, const Operand& a, const Operand& y) {
  constexpr std::int64_t most_exact_terms = 1 << 25;
  const bool exact = a.is(Format::f32) && y.elements() <= most_exact_terms / std::max<std::int64_t>(a.sizes[0], 1);
  return exact ? ops::Rounding::none : hinted_rounding(node);
}

/// The weights and x.
std::pair<Operand, Operand> factors_of(const Node& node) {
  const Operand a = node.source(0);
  const Operand x = node.source(1);
  require(std::holds_alternative<Format>(a.type) && x.is(Format::f32), "by other than f32");
  require(!a.is_quantized() || a.has_dense_rows(), "with gaps between quantised blocks");
  return {a, x};
}

bool suits_weights(const Operand& a, const Operand& x, std::int64_t slots) {
  const auto stride = x.row_stride();
  return a.is_dense() && a.sizes[3] == 1 && stride && *stride <= std::numeric_limits<int>::max() &&
         slots <= ops::most_product_slots && quant::is_valid(shape_of_weights(a));
}

}  // namespace

void translate_product(const Node& node) {
  const auto [a, x] = factors_of(node);
  const Operand y = node.result();
  require(y.is(Format::f32), "into other than f32");
  const bool lasting = node.may_repack_source(0);
  // Weights that the host sends for one batch are repacked each time, and so need no kernels of their own.
  const bool are_weights = lasting || (a.is_quantized() && !node.source_is_view(0));
  if (are_weights && a.sizes[2] == 1 && y.is_dense() && suits_weights(a, x, y.rows())) {
    node.emit(step::Product{.parts = {{y, a}}, .x = x, .rounding = rounding_of(node, a, y), .lasting = lasting});
  } else {
    node.emit(step::ViewProduct{y, a, x, rounding_of(node, a, y)});
  }
}

void translate_experts_product(const Node& node) {
  const auto [a, x] = factors_of(node);
  const Operand experts = node.dense_source(2);
  const Operand y = node.result();
  require(y.is(Format::f32) && y.is_dense() && suits_weights(a, x, y.rows()) &&
              experts.sizes[0] <= ops::most_experts_used && (x.sizes[1] == 1 || x.sizes[1] == experts.sizes[0]),
          "in this layout");
  node.emit(step::Product{.parts = {{y, a}},
                          .x = x,
                          .experts = experts,
                          .rounding = rounding_of(node, a, y),
                          .lasting = node.may_repack_source(0)});
}

void translate_attention(const Node& node) {
  step::Attend step{.q = node.source(0),
                    .k = node.source(1),
                    .v = node.source(2),
                    .mask = node.source(3),
                    .sinks = node.source(4),
                    .scale = node.real(0),
                    .max_bias = node.real(1),
                    .softcap = node.real(2)};
  step.y = node.result();
  const auto& [y, q, k, v, mask, sinks, scale, max_bias, softcap] = step;
  require(y.is(Format::f32) && q.is(Format::f32) && std::holds_alternative<Format>(k.type) &&
              std::holds_alternative<Format>(v.type) && (!mask || mask.is(Format::f16)) &&
              (!sinks || sinks.is(Format::f32)),
          "on these types");
  require(q.has_dense_rows() && k.has_dense_rows() && v.has_dense_rows() && y.has_dense_rows() &&
              k.sizes[1] == v.sizes[1] && k.sizes[2] == v.sizes[2] && k.sizes[3] == q.sizes[3] &&
              v.sizes[3] == q.sizes[3] && (!sinks || sinks.is_dense()) &&
              (!mask || (mask.has_dense_rows() && mask.sizes[0] >= k.sizes[1] && mask.sizes[1] >= q.sizes[1])),
          "in this layout");
  if (y.elements() == 0) return;

  // The operation's own checks decide the rest. They need addresses only as aligned as the real ones, and distinct.
  const Attention operation = attention_of(step, [](const Operand& operand) {
    return reinterpret_cast<std::byte*>((std::uintptr_t{1} + operand.value) << 20U) + operand.offset;
  });
  require(passes([&] { (void)ops::checked(operation.shape); }), "with these heads or this type of cache");
  require(passes([&] { (void)ops::operands_of(operation, ops::checked(operation.shape)); }), "in this layout");
  node.emit(step);
}

}  // namespace kiln::ggml
