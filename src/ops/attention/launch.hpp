#pragma once

#include <functional>

#include "ops/attention/plan.hpp"
#include "ops/planner.hpp"

namespace kiln::ops {

/// For a cache that all sequences share. `rows` is [sequence][key], and says which of the cache's rows each key is.
struct AttentionCells {
  const int* rows = nullptr;
  int count = 0;  ///< of the cache's rows
};

struct FlashAttention;

/// The operation in the terms of the public one.
[[nodiscard]] Attention attention_of(const FlashAttention& attention);
[[nodiscard]] AttentionCells cells_of(const FlashAttention& attention);

/// What comes before an attention, and may share its launch.
struct RopeFirst {
  gpu::attention::NewToken token;
  std::function<void()> plan_apart;  ///< where it cannot
};

/// With the form that its operands allow by themselves.
[[nodiscard]] AttentionKind kind_of(const Attention& operation, const AttentionCells& cells);

/// Checks, chooses and launches.
void plan_attention(Planner& planner, const Attention& operation, const AttentionCells& cells = {},
                    const RopeFirst* rope = nullptr);

}  // namespace kiln::ops
