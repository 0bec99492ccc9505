#include "graph/fuse.hpp"

namespace kiln::graph {

Program fuse(Program program) {
  Rewriter rewriter(std::move(program));
  for (const auto pass : {fuse_routing, fuse_sums_of_experts, fuse_norm_weights, fuse_products, fuse_query_scales,
                          fuse_ropes, fuse_chains, fuse_product_epilogues, fuse_chains_into_norms}) {
    pass(rewriter);
  }
  return std::move(rewriter).finish();
}

}  // namespace kiln::graph
