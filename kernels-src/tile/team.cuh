// A row that one team of threads reduces: a power of two of lanes, or a block of whole warps.
#pragma once

#include "arch/warp.cuh"
#include "kiln/pdl.cuh"
#include "tile/arguments.cuh"
#include "tile/vec4.cuh"

namespace kiln::gpu::view {

KILN_INLINE float minus_infinity() { return as_float(0xff800000U); }

KILN_INLINE u32 team_row() { return blockIdx.x * blockDim.y + threadIdx.y; }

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

// One of a thread's quads.
struct Spot {
  int slot, column;
};

KILN_INLINE Spot spot_at(int slot) { return {slot, static_cast<int>(slot * blockDim.x + threadIdx.x) * 4}; }

// The quads that make(spot) gives. A general kernel makes them again for each pass, so its rows may have any length.
// The others make them once, now, and keep them in registers.
template <Access A, class Make>
KILN_INLINE auto hold(Make make) {
  if constexpr (A == Access::any) {
    return make;
  } else {
    Quad quads[kHeldQuads];
    KILN_UNROLL
    for (int slot = 0; slot < kHeldQuads; slot++) quads[slot] = make(spot_at(slot));
    return [quads](Spot spot) { return quads[spot.slot]; };
  }
}

template <Access A>
KILN_INLINE auto hold_row(const Row& row) {
  const auto fetched = hold<A>([row](Spot spot) { return fetch<A>(row, spot.column); });
  return [row, fetched](Spot spot) { return widen<A>(row, fetched(spot)); };
}

template <Access A, class Visit>
KILN_INLINE void each_quad(int length, Visit visit) {
  if constexpr (A == Access::any) {
#pragma unroll 1
    for (int slot = 0; spot_at(slot).column < length; slot++) visit(spot_at(slot));
  } else {
    KILN_UNROLL
    for (int slot = 0; slot < kHeldQuads; slot++) {
      if (spot_at(slot).column < length) visit(spot_at(slot));
    }
  }
}

// Padding is never visited.
template <Access A, class Quads, class Visit>
KILN_INLINE void each_value(int length, const Quads& quads, Visit visit) {
  each_quad<A>(length, [&](Spot spot) {
    const Quad quad = quads(spot);
    KILN_UNROLL
    for (int i = 0; i < 4; i++) {
      if (A != Access::any || spot.column + i < length) visit(quad.at[i]);
    }
  });
}

template <class Make>
KILN_INLINE Quad make_quad(Make make) {
  return {{make(0), make(1), make(2), make(3)}};
}

}  // namespace kiln::gpu::view
