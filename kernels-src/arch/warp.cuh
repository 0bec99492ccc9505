// Exchanges within a warp. All 32 lanes take part.
#pragma once

#include "arch/base.cuh"

namespace kiln::gpu {

constexpr u32 kAllLanes = 0xffffffffU;

KILN_INLINE int lane_index() { return threadIdx.x % kWarpSize; }

// Tells the compiler that a value is the same in all lanes, so that it may live in a uniform register.
KILN_INLINE int warp_uniform(int value) { return __shfl_sync(kAllLanes, value, 0); }

// Over each aligned run of Lanes lanes, in a fixed order.
template <int Lanes = kWarpSize, class T>
KILN_INLINE T lane_sum(T value) {
  KILN_UNROLL
  for (int distance = 1; distance < Lanes; distance *= 2) value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

template <int Lanes = kWarpSize, class T>
KILN_INLINE T lane_max(T value) {
  KILN_UNROLL
  for (int distance = 1; distance < Lanes; distance *= 2) {
    value = max(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

// The sum of this lane's value and those of all lanes before it.
template <class T>
KILN_INLINE T lane_scan(T value) {
  KILN_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const T before = __shfl_up_sync(kAllLanes, value, distance);
    if (threadIdx.x % kWarpSize >= distance) value += before;
  }
  return value;
}

// The value of lane `index` among this lane's four.
template <class T>
KILN_INLINE T from_quad_lane(T value, int index) {
  return __shfl_sync(kAllLanes, value, index, 4);
}

}  // namespace kiln::gpu
