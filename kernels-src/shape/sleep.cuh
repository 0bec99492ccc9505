// A kernel that only takes time, with which a host tests its scheduling.
#pragma once

#include "tile/arguments.cuh"

namespace kiln::gpu::view {

constexpr GeneralKernel kSleep{"sleep", "spin<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "kiln/pdl.cuh"

namespace kiln::gpu::view {

KILN_INLINE u64 nanoseconds_now() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

template <int = 0>
__global__ void spin(const u64 nanoseconds) {
  wait_for_previous_kernel();
  for (const u64 end = nanoseconds_now() + nanoseconds; nanoseconds_now() < end;) {
  }
}

}  // namespace kiln::gpu::view
#endif
