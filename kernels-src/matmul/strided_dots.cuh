// Strided products in f32, for few vectors or any GPU. The blockDim.x threads of a team share the columns of four rows.
#pragma once

#include "arch/memory.cuh"
#include "arch/warp.cuh"
#include "kiln/pdl.cuh"
#include "quant/floats.cuh"
#include "quant/run.cuh"
#include "tile/vec4.cuh"

namespace kiln::gpu::view {

// Leaves the totals with the team's first thread. Only a team of several warps, which is a whole block, needs shared
// memory.
template <int Vectors>
KILN_INLINE void sum_over_team(Vec4 (&sums)[Vectors]) {
  const auto each_sum = [&](auto visit) {
    KILN_UNROLL
    for (int i = 0; i < Vectors * kDotRows; i++) visit(sums[i / kDotRows].at[i % kDotRows], i / kDotRows, i % kDotRows);
  };
  for (int distance = lesser<int>(blockDim.x, kWarpSize) / 2; distance > 0; distance /= 2) {
    each_sum([&](float& sum, int, int) { sum += __shfl_xor_sync(kAllLanes, sum, distance); });
  }
  if (blockDim.x <= kWarpSize) return;
  auto& shared = *reinterpret_cast<DotShared*>(dynamic_shared());
  if (threadIdx.x % kWarpSize == 0) {
    each_sum([&](float& sum, int v, int r) { shared.sums[threadIdx.x / kWarpSize][v][r] = sum; });
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
#pragma unroll 1
  for (int warp = 1; warp < blockDim.x / kWarpSize; warp++) {
    each_sum([&](float& sum, int v, int r) { sum += shared.sums[warp][v][r]; });
  }
}

template <class F, int Vectors>
KILN_INLINE void run_strided_dots(const ProductArguments& args) {
  allow_next_kernel();
  const u32 row_block = args.vector_blocks.outer(blockIdx.x), matrix = args.row_blocks.outer(row_block);
  const int first_row = (args.row_blocks.inner(row_block) * blockDim.y + threadIdx.y) * kDotRows;
  const int first_vector = args.vector_blocks.inner(blockIdx.x) * Vectors;

  // Rows and vectors past the end repeat the last, and are not stored.
  const u8* a_rows[kDotRows];
  const u8* x_rows[Vectors];
  const u8* a = args.a.data + args.a.offset(matrix);
  KILN_UNROLL
  for (int r = 0; r < kDotRows; r++) a_rows[r] = a + lesser(first_row + r, args.rows - 1) * args.row_stride;
  KILN_UNROLL
  for (int v = 0; v < Vectors; v++) {
    x_rows[v] = args.x.data + args.x.offset(matrix * args.vectors + lesser(first_vector + v, args.vectors - 1));
  }
  wait_for_previous_kernel();

  Vec4 sums[Vectors] = {};
#pragma unroll 1
  for (int column = threadIdx.x * kRunLength; column < args.columns; column += blockDim.x * kRunLength) {
    Run<F> weights[kDotRows];
    Run<F32> x[Vectors];
    fetch_runs(weights, a_rows, args.a, column, args.columns);
    fetch_runs(x, x_rows, args.x, column, args.columns);
    KILN_UNROLL
    for (int r = 0; r < kDotRows; r++) {
      float values[kRunLength];
      weights[r].decode(column, values);
      KILN_UNROLL
      for (int i = 0; i < Vectors * kRunLength; i++) {
        sums[i % Vectors].at[r] += values[i / Vectors] * as_float(x[i % Vectors].words[i / Vectors]);
      }
    }
  }

  sum_over_team(sums);
  KILN_UNROLL
  for (int v = 0; v < Vectors; v++) {
    if (threadIdx.x != 0 || first_vector + v >= args.vectors) return;
    Row y = args.y.row(matrix * args.vectors + first_vector + v, args.rows);
    y.element = Element::f32;
    store<Access::any>(y, first_row, sums[v]);
  }
}

template <class F, int Vectors>
__global__ void __launch_bounds__(kProductThreads) strided_dots(const ProductArguments args) {
  run_strided_dots<F, Vectors>(args);
}

}  // namespace kiln::gpu::view
