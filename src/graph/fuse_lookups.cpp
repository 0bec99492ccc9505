// Look-ups of rows that need no launch.
#include "graph/fuse.hpp"
#include "ops/rows/table.hpp"

namespace kiln::graph {
namespace {

using namespace ops;

/// In its last layer, llama.cpp picks the tokens whose logits it wants, even from one token. ggml allows no row number
/// outside the table.
void bypass(Rewriter& rewriter, const Rewriter::Found<GetRows>& lookup) {
  const Tensor &y = lookup->y, &table = lookup->table.tensor;
  if (rows_of(table) != 1 || rows_of(y) != 1 || !is_dense_f32(table) || !is_dense_f32(y) || offset_of(y) != 0 ||
      offset_of(table) != 0 || rewriter.kind_of(table) == Value::Kind::persistent ||
      rewriter.place_of_writer(y) != lookup.place || rewriter.is_written_after(table, lookup.place))
    return;
  for (const int place : std::vector(rewriter.readers(y))) {
    Operation reader = rewriter.step_at(place);
    reader.move_tensors([&](const Tensor& tensor) {
      const auto offset = static_cast<std::int64_t>(offset_of(tensor));
      return value_of(tensor) == value_of(y) ? symbolic_address(value_of(table), offset) : tensor.data;
    });
    rewriter.merge({place}, std::move(reader));
  }
}

}  // namespace

// llama.cpp also gathers states for a copy that mostly has no rows.
void drop_needless_lookups(Rewriter& rewriter) {
  rewriter.for_each<GetRows>([&](const auto& lookup) {
    if (rewriter.kind_of(lookup->y) != Value::Kind::local) return;
    bypass(rewriter, lookup);
    if (rewriter.readers(lookup->y).empty()) rewriter.remove(lookup.place);
  });
}

}  // namespace kiln::graph
