#include "graph/turn_tables.hpp"

#include <algorithm>

namespace kiln::graph {

using namespace ops;

std::optional<Turns> TurnTables::of(const ops::Rope& rope, std::int64_t columns) {
  const Tensor& heads = rope.parts[0].x;
  Turns turns{dense(nullptr, Format::f32, {columns, heads.sizes[2]}), rope};
  turns.rope.parts.clear();
  turns.rope.neox = false;  // a pair's angle does not depend on where its columns lie
  if (rope.dimensions == 0) turns.rope.dimensions = static_cast<int>(heads.sizes[0]) - rope.offset;
  for (const Turns& known : made_) {
    if (known.y.sizes == turns.y.sizes && known.rope.turns_like(turns.rope)) return known;
  }
  const auto is_there = [&](const Tensor& tensor) { return !given(tensor) || !rewriter_.is_written_after(tensor, -1); };
  if (!is_there(rope.positions) || !is_there(rope.frequency_factors)) return std::nullopt;
  turns.y.data = rewriter_.add_local(span_of(turns.y));
  return Operation(turns).objection().empty() ? std::optional(turns) : std::nullopt;
}

void TurnTables::use(const Turns& turns) {
  if (std::ranges::any_of(made_, [&](const Turns& known) { return known.y.data == turns.y.data; })) return;
  made_.push_back(turns);
  rewriter_.put_first(turns);
}

}  // namespace kiln::graph
