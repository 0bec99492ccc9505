#pragma once

#include "kiln/attention.hpp"
#include "ops/planner.hpp"

namespace kiln::ops {

/// For a cache that all sequences share. `rows` is [sequence][key], and says which of the cache's rows each key is.
struct AttentionCells {
  const int* rows = nullptr;
  int count = 0;  ///< of the cache's rows
};

/// Checks, chooses and launches.
void plan_attention(Planner& planner, const Attention& operation, const AttentionCells& cells = {});

}  // namespace kiln::ops
