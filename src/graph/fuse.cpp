#include "graph/fuse.hpp"

namespace kiln::graph {

Rewriter::Found<ops::Map> writer_of(const Rewriter& rewriter, const Tensor& y, ops::Function function) {
  const auto map = rewriter.writer<ops::Map>(y);
  const bool fits = map && is_only(map->chain, function) && ops::is(y, Format::f32) && ops::same_elements(map->y, y) &&
                    map->x.sizes == map->y.sizes;
  return fits ? map : Rewriter::Found<ops::Map>{};
}

Program fuse(Program program, const HasKernels& has_kernels) {
  Rewriter rewriter(std::move(program));
  fuse_cache_conversions(rewriter, has_kernels);
  for (const auto pass :
       {drop_needless_lookups, fuse_routing, fuse_sums_of_experts, fuse_states, fuse_norm_weights, fuse_delta_layers,
        fuse_low_ranks, fuse_products, fuse_groups, fuse_query_scales, fuse_ropes, fuse_chains, fuse_product_epilogues,
        fuse_chains_into_norms, fuse_gates_into_x, fuse_ropes_into_products, fuse_ropes_into_attention,
        fuse_sums_into_experts, mark_owners_of_x}) {
    pass(rewriter);
  }
  return std::move(rewriter).finish();
}

}  // namespace kiln::graph
