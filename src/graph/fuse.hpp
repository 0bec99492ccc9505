// Joins steps that one kernel can do. Pure functions. Each pass only recognises its steps and says what they become;
// Rewriter::merge() decides whether that is safe, and the merged operation whether it is possible.
#pragma once

#include "graph/rewriter.hpp"
#include "ops/map/map.hpp"

namespace kiln::graph {

/// Whether a problem's kernels can be had. Only a pass whose result has no general kernels beneath it asks.
using HasKernels = std::function<bool(const jit::Problem&)>;

[[nodiscard]] Program fuse(
    Program program, const HasKernels& has_kernels = [](const jit::Problem&) { return true; });

// The passes, in the order in which they run. Each takes what the ones before have left.
void fuse_cache_conversions(Rewriter& rewriter, const HasKernels& has_kernels);
void drop_needless_lookups(Rewriter& rewriter);
void fuse_routing(Rewriter& rewriter);
void fuse_sums_of_experts(Rewriter& rewriter);
void fuse_states(Rewriter& rewriter);
void fuse_norm_weights(Rewriter& rewriter);
void fuse_delta_layers(Rewriter& rewriter);
void fuse_low_ranks(Rewriter& rewriter);
void fuse_products(Rewriter& rewriter);
void fuse_groups(Rewriter& rewriter);
void fuse_query_scales(Rewriter& rewriter);
void fuse_ropes(Rewriter& rewriter);
void fuse_chains(Rewriter& rewriter);
void fuse_product_epilogues(Rewriter& rewriter);
void fuse_chains_into_norms(Rewriter& rewriter);
void fuse_gates_into_x(Rewriter& rewriter);
void fuse_ropes_into_products(Rewriter& rewriter);
void fuse_ropes_into_attention(Rewriter& rewriter);
void fuse_sums_into_experts(Rewriter& rewriter);
void mark_owners_of_x(Rewriter& rewriter);

/// The step that has written just the f32 elements of y, in whatever shape, as one function of an x of its own shape.
[[nodiscard]] Rewriter::Found<ops::Map> writer_of(const Rewriter& rewriter, const Tensor& y, ops::Function function);

/// Calls `visit(place, y, a, b)` for each step that is only y = function(a, b), where a has y's shape. If that returns
/// false, it is called once more with a and b exchanged, which suits adding and multiplying.
template <class Visit>
void for_each_binary(Rewriter& rewriter, ops::Function function, const Visit& visit) {
  rewriter.for_each<ops::Map>([&](const auto& found) {
    if (!is_only(found->chain, function)) return;
    const Tensor y = found->y, a = found->x, b = found->chain[0].operand;
    if (a.sizes == y.sizes && visit(found.place, y, a, b)) return;
    if (b.sizes == y.sizes) visit(found.place, y, b, a);
  });
}

}  // namespace kiln::graph
