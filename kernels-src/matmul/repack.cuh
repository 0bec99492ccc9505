// Repacks whole matrices, one warp a strip. The grid is (strips / warps, k-tiles, matrices).
#pragma once

#include "arch/warp.cuh"
#include "quant/repack.cuh"

namespace kiln::gpu {

template <class F>
KILN_INLINE void run_repack(const RepackArguments& job) {
  const int strip = blockIdx.x * blockDim.y + threadIdx.y, k_tile = blockIdx.y, matrix = blockIdx.z;
  if (strip * kStripRows >= job.rows) return;
  const PieceSize size = repack_share<F>(job, matrix, k_tile, strip, threadIdx.x);
  const u32 peak = lane_max(size.peak), squares = lane_max(as_bits(lane_sum<4>(size.squares)));
  if (threadIdx.x > 0 || peak == 0) return;
  atomicMax(job.peaks + i64{matrix} * gridDim.y + k_tile, peak);
  if (job.squares == nullptr) return;
  RowSquares& own = job.squares[i64{matrix} * gridDim.y + k_tile];
  atomicMax(&own.largest, squares);
  atomicAdd(&own.exponents, squares >> 23);
}

template <class F>
__global__ void repack(const RepackArguments job) {
  run_repack<F>(job);
}

}  // namespace kiln::gpu
