// A row that one team of threads reduces: a power of two of lanes, or a block of whole warps.
#pragma once

#include "arch/memory.cuh"
#include "arch/warp.cuh"
#include "kiln/pdl.cuh"
#include "tile/arguments.cuh"
#include "tile/vec4.cuh"

namespace kiln::gpu::view {

KILN_INLINE float minus_infinity() { return as_float(0xff800000U); }

KILN_INLINE u32 team_row() { return blockIdx.x * blockDim.y + threadIdx.y; }

KILN_INLINE void prefetch_row(const Row& row) {
  if (row.length > 0) prefetch_constants(row.data, row.wide ? 2 * row.length << has_four_bytes(row.element) : 1);
}

// Every thread of the block takes part and gets the result. Each use within a kernel has its own number, and with it
// its own shared memory, which saves a barrier.
template <int Use, class Combine>
KILN_INLINE float team_reduce(float value, float neutral, Combine combine) {
  __shared__ float of_warps[kWarpSize];
  const auto over_lanes = [&](int lanes) {
    KILN_UNROLL
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const float other = __shfl_xor_sync(kAllLanes, value, distance);
      if (distance < lanes) value = combine(value, other);
    }
  };
  over_lanes(blockDim.x);
  if (blockDim.x > kWarpSize) {
    const int lane = threadIdx.x % kWarpSize;
    if (lane == 0) of_warps[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    value = lane < blockDim.x / kWarpSize ? of_warps[lane] : neutral;
    over_lanes(kWarpSize);
  }
  return value;
}

template <int Use>
KILN_INLINE float team_sum(float value) {
  return team_reduce<Use>(value, 0, [](float a, float b) { return a + b; });
}

template <int Use>
KILN_INLINE float team_max(float value) {
  return team_reduce<Use>(value, minus_infinity(), [](float a, float b) { return fmaxf(a, b); });
}

// One of a thread's vec4s.
struct Vec4Place {
  int index, column;
};

KILN_INLINE Vec4Place place_of_vec4(int index) {
  return {index, static_cast<int>(index * blockDim.x + threadIdx.x) * 4};
}

// The vec4s that make(at) gives. A general kernel makes them again for each pass, so its rows may have any length.
// The others make them once, now, and keep them in registers.
template <Access A, class Make>
KILN_INLINE auto hold(Make make) {
  if constexpr (A == Access::any) {
    return make;
  } else {
    Vec4 vec4s[kHeldVec4s];
    KILN_UNROLL
    for (int index = 0; index < kHeldVec4s; index++) vec4s[index] = make(place_of_vec4(index));
    return [vec4s](Vec4Place at) { return vec4s[at.index]; };
  }
}

template <Access A>
KILN_INLINE auto hold_row(const Row& row) {
  const auto fetched = hold<A>([row](Vec4Place at) { return fetch<A>(row, at.column); });
  return [row, fetched](Vec4Place at) { return widen<A>(row, fetched(at)); };
}

template <Access A, class Visit>
KILN_INLINE void each_vec4(int length, Visit visit) {
  if constexpr (A == Access::any) {
#pragma unroll 1
    for (int index = 0; place_of_vec4(index).column < length; index++) visit(place_of_vec4(index));
  } else {
    KILN_UNROLL
    for (int index = 0; index < kHeldVec4s; index++) {
      if (place_of_vec4(index).column < length) visit(place_of_vec4(index));
    }
  }
}

// Padding is never visited.
template <Access A, class Vec4s, class Visit>
KILN_INLINE void each_value(int length, const Vec4s& vec4s, Visit visit) {
  each_vec4<A>(length, [&](Vec4Place at) {
    const Vec4 vec4 = vec4s(at);
    KILN_UNROLL
    for (int i = 0; i < 4; i++) {
      if (A != Access::any || at.column + i < length) visit(vec4.at[i]);
    }
  });
}

template <class Make>
KILN_INLINE Vec4 make_vec4(Make make) {
  return {{make(0), make(1), make(2), make(3)}};
}

}  // namespace kiln::gpu::view
