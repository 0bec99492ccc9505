// llama.cpp converts the whole of an f32 KV cache to f16 for each attention. kiln's attention reads it as it is.
#include <algorithm>

#include "graph/fuse.hpp"
#include "ops/attention/attention.hpp"
#include "ops/rows/copy.hpp"

namespace kiln::graph {

void fuse_cache_conversions(Rewriter& rewriter, const HasKernels& has_kernels) {
  using namespace ops;
  rewriter.for_each<FlashAttention>([&](const auto& attention) {
    FlashAttention merged = *attention;
    std::vector places{attention.place};
    for (Tensor* rows : {&merged.k, &merged.v}) {
      const auto copy = rewriter.writer<Copy>(*rows);
      if (!copy || !alike(copy->y, *rows) || !is(*rows, Format::f16)) continue;
      if (!is(copy->x, Format::f32) || copy->x.sizes != rows->sizes) continue;
      if (rewriter.kind_of(copy->x) != Value::Kind::persistent) continue;
      *rows = copy->x;
      places.push_back(copy.place);
    }
    if (places.size() > 1 && Operation(merged).objection().empty() &&
        std::ranges::all_of(merged.problems(), has_kernels))
      rewriter.merge(places, merged);
  });
}

}  // namespace kiln::graph
