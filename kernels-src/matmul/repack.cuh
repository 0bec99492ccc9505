// Repacks whole matrices, one warp a strip. The grid is (strips / warps, k-tiles, matrices).
#pragma once

#include "arch/warp.cuh"
#include "quant/repack.cuh"

namespace kiln::gpu {

template <class F>
KILN_INLINE void run_repack(const RepackArguments& job) {
  const int strip = blockIdx.x * blockDim.y + threadIdx.y, k_tile = blockIdx.y, matrix = blockIdx.z;
  if (strip * kStripRows >= job.rows) return;
  const u32 peak = lane_max(repack_share<F>(job, matrix, k_tile, strip, threadIdx.x));
  if (threadIdx.x == 0 && peak > 0) atomicMax(job.peaks + i64{matrix} * gridDim.y + k_tile, peak);
}

template <class F>
__global__ void repack(const RepackArguments job) {
  run_repack<F>(job);
}

}  // namespace kiln::gpu
