#include "ggml/fuse.hpp"

#include <cmath>

#include "ops/general.hpp"

namespace kiln::ggml {
namespace {

/// A norm takes its weight, and then its bias, which may be a whole residual.
void fuse_norms(Rewriter& rewriter) {
  for (const Op op : {Op::multiply, Op::add}) {
    for_each_binary(rewriter, op, [&](int place, const Operand& y, const Operand& x, const Operand& other) {
      const auto norm = rewriter.writer<step::Normalize>(x);
      if (!norm || !alike(norm->y, x) || !x.is(Format::f32) || other.sizes[0] != x.sizes[0]) return false;
      if (norm->bias || (op == Op::multiply && norm->weight)) return false;
      step::Normalize merged = *norm;
      merged.y = y;
      (op == Op::multiply ? merged.weight : merged.bias) = other;
      return rewriter.merge({norm.place, place}, merged).has_value();
    });
  }
}

/// A factor on the queries becomes a part of attention's own.
void fuse_query_scales(Rewriter& rewriter) {
  rewriter.for_each<step::Attend>([&](const auto& attend) {
    const auto scale = rewriter.writer<step::Elementwise>(attend->q);
    if (!scale || !is_only(*scale, Op::scale) || scale->stages[0].b != 0) return;
    if (!same_layout(scale->x, scale->y) || scale->x.offset != scale->y.offset) return;
    step::Attend merged = *attend;
    merged.q.value = scale->x.value;
    merged.scale *= scale->stages[0].a;
    if (std::isfinite(merged.scale)) rewriter.merge({scale.place, attend.place}, merged);
  });
}

bool has_own_kernel(const step::Elementwise& chain) {
  std::vector<kiln::Step> steps;
  steps.reserve(chain.stages.size());
  for (const auto& stage : chain.stages) steps.push_back({stage.op});
  return ops::fused_kernel(steps).has_value();
}

/// The general kernel is slower than those with a chain compiled in, so it takes over no step that has one.
void fuse_chains(Rewriter& rewriter) {
  constexpr std::size_t most_stages = 4, most_operands = 2;
  rewriter.for_each<step::Elementwise>([&](const auto& second) {
    const auto first = rewriter.writer<step::Elementwise>(second->x);
    if (!first || !alike(first->y, second->x) || !first->y.is(Format::f32) || first->y.sizes != second->y.sizes) return;
    step::Elementwise merged = *first;
    merged.y = second->y;
    std::size_t operands = 0;
    merged.stages.insert(merged.stages.end(), second->stages.begin(), second->stages.end());
    for (const auto& stage : merged.stages) operands += stage.operand ? 1 : 0;
    if (merged.stages.size() > most_stages || operands > most_operands) return;
    if (has_own_kernel(merged) || !has_own_kernel(*second)) rewriter.merge({first.place, second.place}, merged);
  });
}

}  // namespace

Program fuse(Program program) {
  Rewriter rewriter(std::move(program));
  fuse_routing(rewriter);
  fuse_sums_of_experts(rewriter);
  fuse_norms(rewriter);
  fuse_products(rewriter);
  fuse_query_scales(rewriter);
  fuse_ropes(rewriter);
  fuse_chains(rewriter);
  return std::move(rewriter).finish();
}

}  // namespace kiln::ggml
