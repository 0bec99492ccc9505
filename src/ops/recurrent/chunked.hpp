// The chunked form of a recurrence, on tensor cores.
#pragma once

#include <vector>

#include "ops/recurrent/recurrence.hpp"
#include "recurrent/chunk.cuh"

namespace kiln::ops {

struct ChunkKey {
  gpu::view::Chunking chunking;

  [[nodiscard]] jit::Ladder ladder(const Profile& profile = {}) const;
  auto operator<=>(const ChunkKey&) const = default;
};

/// Runs the first tokens, and leaves the state in the oldest snapshot. False, with nothing launched, if the form does
/// not suit the recurrence or the GPU.
[[nodiscard]] bool plan_chunks(Planner& planner, const Recurrence& recurrence, std::int64_t tokens,
                               gpu::view::StateArguments states);

[[nodiscard]] std::vector<jit::Ladder> chunked_ladders();

}  // namespace kiln::ops
