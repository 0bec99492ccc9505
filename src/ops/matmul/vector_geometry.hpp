// How products of one token are divided among the blocks and warps of one launch. Pure functions.
#pragma once

#include <span>

#include "ops/matmul/geometry.hpp"

namespace kiln::ops {

struct VectorPart {
  Method method;  ///< those of one launch have the same feed
  const quant::FormatInfo* format;
  Extent extent;
};

/// Either each part has blocks of its own, or two parts, a gate and its matrix, each have half of every block.
enum class VectorSharing { blocks, warps };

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

[[nodiscard]] VectorPlan plan_vector(std::span<const VectorPart> parts, VectorSharing sharing,
                                     const VectorDivision& division);
[[nodiscard]] VectorPlan plan_vector(std::span<const VectorPart> parts, VectorSharing sharing, const Profile& profile);

/// The shared memory with which a product of any size can be divided.
[[nodiscard]] int least_vector_bytes(const Method& method, const quant::FormatInfo& format);

}  // namespace kiln::ops
