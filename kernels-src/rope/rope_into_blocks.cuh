// Rope for a quantised cache. A warp turns a head into shared memory, multiplies it by a Hadamard matrix, which spreads
// its outliers, and quantises it.
#pragma once

#include "rope/rope.cuh"

namespace kiln::gpu::view {

// What a part's y holds. The formats are in the order of the host's list of those that it can quantise to.
enum class Storage : u8 { floats, q4_0, q4_1, q5_0, q5_1, q8_0, iq4_nl, f8_e4m3 };

struct HeadFinish {
  static constexpr int kMostColumns = 1024, kLeastHadamard = 32, kWarps = 4;

  int hadamard;  // the matrix's side, a power of two that divides the head; or 0
  Storage storage;
};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "quant/floats.cuh"
#include "quant/iq4_nl.cuh"
#include "quant/q4_1.cuh"
#include "quant/q5_0.cuh"
#include "quant/q5_1.cuh"
#include "quant/q8_0.cuh"
#include "rows/quantize.cuh"

namespace kiln::gpu::view {

constexpr int kWarpColumns = kWarpSize * kRunLength;

// A lane's values, with the steps of the transform that reach beyond the warp's columns.
KILN_INLINE void load_with_far_steps(Values& values, const float* head, int column, int side) {
  const int far_bits = greater(side - kWarpColumns, 0);
#pragma unroll 1
  for (int other = 0; other <= far_bits; other += kWarpColumns) {
    const float sign = __popc(column & other) % 2 == 0 ? 1 : -1;
    KILN_UNROLL
    for (int half = 0; half < 2; half++) {
      const float4 v = *reinterpret_cast<const float4*>(head + ((column & ~far_bits) | other) + 16 * half);
      const float terms[4] = {v.x, v.y, v.z, v.w};
      KILN_UNROLL
      for (int i = 0; i < 4; i++) values[half].at[i] = other == 0 ? terms[i] : fmaf(sign, terms[i], values[half].at[i]);
    }
  }
}

// Each bit of a column's number is one step. Bits 0, 1 and 4 lie within a lane.
KILN_INLINE void take_near_steps(Values& values, int side) {
  const auto at = [&](int i) -> float& { return values[i / 4].at[i % 4]; };
  KILN_UNROLL
  for (int bit = 1; bit < 8; bit *= 2) {
    KILN_UNROLL
    for (int i = 0; i < 8; i++) {
      if (i & bit) continue;
      const float first = at(i), second = at(i | bit);
      at(i) = first + second, at(i | bit) = first - second;
    }
  }
#pragma unroll 1
  for (int lanes = 1; lanes < lesser(side / kRunLength, kWarpSize); lanes *= 2) {
    const float sign = threadIdx.x & lanes ? -1 : 1;
    KILN_UNROLL
    for (int i = 0; i < 8; i++) at(i) = fmaf(sign, at(i), __shfl_xor_sync(kAllLanes, at(i), lanes));
  }
  const float factor = 1 / sqrtf(side);
  KILN_UNROLL
  for (int i = 0; i < 8; i++) at(i) *= factor;
}

KILN_INLINE void store_as(Storage storage, const Row& y, int column, const Values& values) {
  switch (storage) {
    case Storage::floats:
      store<Access::any>(y, column, values[0]);
      return store<Access::any>(y, column + 16, values[1]);
    case Storage::q4_0:
      return store_quantized<Q4_0>(y, column, values);
    case Storage::q4_1:
      return store_quantized<Q4_1>(y, column, values);
    case Storage::q5_0:
      return store_quantized<Q5_0>(y, column, values);
    case Storage::q5_1:
      return store_quantized<Q5_1>(y, column, values);
    case Storage::q8_0:
      return store_quantized<Q8_0>(y, column, values);
    case Storage::iq4_nl:
      return store_quantized<IQ4_NL>(y, column, values);
    case Storage::f8_e4m3:
      return store_quantized<F8_E4M3>(y, column, values);
  }
}

template <int Parts>
__global__ void __launch_bounds__(HeadFinish::kWarps* kWarpSize, 1)
    rope_into_blocks(const RopeArguments args, const Array<HeadFinish, Parts> finishes) {
  float* const head = reinterpret_cast<float*>(dynamic_shared()) + threadIdx.y * HeadFinish::kMostColumns;
  const auto in_shared_memory = [&](const Row& y) {
    return Row{reinterpret_cast<u8*>(head), sizeof(float), y.length, Element::f32, true};
  };
  const auto [part, y] = run_rope<Access::any>(args, in_shared_memory);
  HeadFinish finish = finishes.at[0];  // an index that is no constant would move them to local memory
  KILN_UNROLL
  for (int i = 1; i < Parts; i++) finish = part == i ? finishes.at[i] : finish;
  __syncwarp();
  // Lanes past the head's end work on stale values, which meet no others and are not stored.
#pragma unroll 1
  for (int first = 0; first < y.length; first += kWarpColumns) {
    const int column = first + threadIdx.x * kRunLength - 4 * block_lane();
    Values values;
    load_with_far_steps(values, head, column, finish.hadamard);
    if (finish.hadamard > 0) take_near_steps(values, finish.hadamard);
    store_as(finish.storage, y, column, values);
  }
}

}  // namespace kiln::gpu::view
#endif
