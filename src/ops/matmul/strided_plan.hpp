// Plans products of views. Pure functions.
#pragma once

#include <cstdint>

#include "jit/ladder.hpp"
#include "kiln/format.hpp"

namespace kiln::ops {

/// The kernels of a format. Each heads a ladder of its own.
enum class StridedKernel { one_vector, few_vectors, small_tiles, large_tiles };
inline constexpr int kStridedKernels = 4;

struct StridedShape {
  std::int64_t rows, columns;
  std::int64_t vectors;  ///< that meet one matrix
  std::int64_t matrices;
};

[[nodiscard]] StridedKernel fastest_kernel(const Profile& profile, const StridedShape& shape);
[[nodiscard]] jit::Ladder strided_ladder(Format format, StridedKernel top);

/// How a rung of such a ladder divides a product among its blocks.
struct StridedBlock {
  Dim3 threads;
  int rows, vectors;
};
[[nodiscard]] StridedBlock strided_block(StridedKernel top, std::size_t rung, const StridedShape& shape);

}  // namespace kiln::ops
