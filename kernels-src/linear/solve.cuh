// Forward substitution. A block takes 32 columns of the right side, and goes down 32 rows at a time: all warps subtract
// what the earlier rows give, and then the first solves for these, with a lane for each column.
#pragma once

#include "tile/strided.cuh"

namespace kiln::gpu::view {

struct SolveArguments {
  static constexpr int kSide = kWarpSize, kWarps = 8;

  Strided y, a, b;
  RowNumbering blocks;  // of columns, and the matrices
};

constexpr GeneralKernel kSolve{"triangular solve", "solve<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
namespace kiln::gpu::view {

template <int = 0>
__global__ void __launch_bounds__(SolveArguments::kWarps* kWarpSize, 1) solve(const SolveArguments s) {
  constexpr int kSide = SolveArguments::kSide, kEach = kSide / SolveArguments::kWarps;
  __shared__ alignas(16) float factors[kSide][kSide];
  __shared__ float values[kSide][kSide];
  allow_next_kernel();
  const RowIndex at = s.blocks.of(blockIdx.x);
  const int lane = threadIdx.x, own = threadIdx.y * kEach, column = at.i1 * kSide + lane, size = s.a.sizes[0];
  const auto element = [&](const Strided& t, int across, int down) {
    return across < t.sizes[0] && down < size ? t.at(across, down, at.i2, at.i3) : 0;
  };
  wait_for_previous_kernel();

  for (int top = 0; top < size; top += kSide) {
    float rest[kEach], next_factors[kEach], next_values[kEach];
    const auto fetch_square = [&](int left) {
      KILN_UNROLL
      for (int i = 0; i < kEach; i++) {
        next_factors[i] = element(s.a, left + lane, top + own + i);
        next_values[i] = left < top ? element(s.y, column, left + own + i) : 0;
      }
    };
    KILN_UNROLL
    for (int i = 0; i < kEach; i++) rest[i] = element(s.b, column, top + own + i);
    fetch_square(0);
    for (int left = 0;; left += kSide) {
      KILN_UNROLL
      for (int i = 0; i < kEach; i++) {
        factors[own + i][lane] = next_factors[i];
        values[own + i][lane] = left < top ? next_values[i] : rest[i];
      }
      __syncthreads();
      if (left == top) break;
      fetch_square(left + kSide);
      KILN_UNROLL
      for (int i = 0; i < kEach * kSide; i++)
        rest[i % kEach] -= factors[own + i % kEach][i / kEach] * values[i / kEach][lane];
      __syncthreads();
    }
    if (own == 0) {
      const float inverse = 1 / factors[lane][lane];
      float solved[kSide];
      KILN_UNROLL
      for (int row = 0; row < kSide; row++) {
        float sum = values[row][lane];
        KILN_UNROLL
        for (int earlier = 0; earlier < row; earlier++) sum -= factors[row][earlier] * solved[earlier];
        solved[row] = sum * __shfl_sync(0xffffffffU, inverse, row);
        if (column < s.y.sizes[0] && top + row < size) s.y.at(column, top + row, at.i2, at.i3) = solved[row];
      }
    }
    __syncthreads();
  }
}

}  // namespace kiln::gpu::view
#endif
