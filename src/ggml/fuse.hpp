// Joins steps that one kernel can do. Pure functions. Each pattern only recognises its steps and says what they become;
// Rewriter::merge() decides whether that is safe.
#pragma once

#include "ggml/rewriter.hpp"

namespace kiln::ggml {

[[nodiscard]] Program fuse(Program program);

void fuse_routing(Rewriter& rewriter);
void fuse_sums_of_experts(Rewriter& rewriter);
void fuse_products(Rewriter& rewriter);
void fuse_ropes(Rewriter& rewriter);

[[nodiscard]] inline bool is_only(const step::Elementwise& chain, Op op) {
  return chain.stages.size() == 1 && chain.stages[0].op == op;
}

/// Calls `visit(place, y, a, b)` for each step that is only y = a op b, where a has y's shape. If that returns false,
/// it is called once more with a and b exchanged, which suits adding and multiplying.
template <class Visit>
void for_each_binary(Rewriter& rewriter, Op op, const Visit& visit) {
  rewriter.for_each<step::Elementwise>([&](const auto& found) {
    if (!is_only(*found, op)) return;
    const Operand y = found->y, a = found->x, b = found->stages[0].operand;
    if (a.sizes == y.sizes && visit(found.place, y, a, b)) return;
    if (b.sizes == y.sizes) visit(found.place, y, b, a);
  });
}

[[nodiscard]] inline bool is_dense_f32(const Operand& operand) { return operand.is(Format::f32) && operand.is_dense(); }

}  // namespace kiln::ggml
