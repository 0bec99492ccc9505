// A host such as ggml lets tensors share memory, in the belief that nodes run one by one in its order. Fused steps read
// and write at other times, so the locals that would then collide move to spare memory. Pure functions.
#pragma once

#include <optional>
#include <vector>

#include "graph/program.hpp"

namespace kiln::graph {

struct Placement {
  std::vector<std::optional<std::size_t>> spare_offsets;  ///< by value; nothing for one that stays at home
  std::size_t spare_bytes = 0;

  [[nodiscard]] std::vector<std::byte*> addresses(const Program& program, std::byte* spare) const;
};

/// Nothing if two values collide and neither can move.
[[nodiscard]] std::optional<Placement> place(const Program& program);

/// The cure for a result that collides with an input: it becomes a local, and a last step copies it to its home.
void copy_results_home(Program& program);

/// For steps in the host's own order: only what has no home moves.
[[nodiscard]] Placement place_unfused(const Program& program);

}  // namespace kiln::graph
