// How products of one token are divided among the blocks and warps of one launch. Pure functions.
#pragma once

#include <span>

#include "ops/matmul/geometry.hpp"
#include "ops/planner.hpp"

namespace kiln::ops {

struct VectorDivision {
  int tiles;  ///< of a block, at most
  int warps_k;
  int warps_n;  ///< of one part
};

struct VectorPlan {
  Dim3 grid{};
  Dim3 block{};
  gpu::VectorGeometry geometry{};
  int shared_bytes = 0;  ///< 0 if the division does not fit
};

[[nodiscard]] VectorPlan plan_vector(std::span<const GroupShape> parts, Sharing sharing,
                                     const VectorDivision& division);
/// `before` is null unless the launches are planned in turn, as those of a graph are.
[[nodiscard]] VectorPlan plan_vector(std::span<const GroupShape> parts, Sharing sharing, const Profile& profile,
                                     const Predecessor* before = nullptr);

/// The shared memory with which a product of any size can be divided.
[[nodiscard]] int least_vector_bytes(const Method& method, const quant::FormatInfo& format);

}  // namespace kiln::ops
