// Signals between the warps of a block, and between the blocks of a grid. Flag words start and end as zero.
#pragma once

#include "arch/base.cuh"

namespace kiln::gpu {

// Barrier 0 is that of __syncthreads().
KILN_INLINE void sync_at(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}
KILN_INLINE void arrive_at(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// True in the last of `blocks` blocks to get here, which then sees what all of them have written.
KILN_INLINE bool last_block_to_arrive(u32* flag, u32 blocks) {
  __syncthreads();
  u32 earlier = blocks;
  if (threadIdx.x == 0) {
#if KILN_HAS_MMA_K8  // stands for a target with scoped atomics, which are cheaper than two full fences
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(earlier)
                 : "l"(flag), "r"(blocks - 1)
                 : "memory");
#else
    __threadfence();
    earlier = atomicInc(flag, blocks - 1);
    __threadfence();
#endif
  }
  return __syncthreads_or(earlier == blocks - 1) != 0;
}

// A warp hands what it has written to the one warp that takes the same flag.
KILN_INLINE void raise_flag(u32* flag) {
  __threadfence();
  __syncwarp();
  if (threadIdx.x % kWarpSize == 0) *static_cast<volatile u32*>(flag) = 1;
}

KILN_INLINE void take_flag(u32* flag) {
  volatile u32& word = *flag;
  while (word == 0) {
  }
  __threadfence();
  __syncwarp();
  if (threadIdx.x % kWarpSize == 0) word = 0;
}

}  // namespace kiln::gpu
