// From floats to blocks of 32, to the same bits as ggml's reference quantisers. That fixes the order of every rounding,
// so products and sums are written with the intrinsics that are never fused. Eight lanes make a block.
#pragma once

#include "arch/warp.cuh"
#include "layers/place.cuh"
#include "quant/format.cuh"

namespace kiln::gpu::view {

constexpr int kBlockLanes = 8;

KILN_INLINE int block_lane() { return threadIdx.x % kBlockLanes; }

// Of `start` and the block's values, the first that none beats.
template <class Beats>
KILN_INLINE float first_best(const Quad& quad, float start, Beats beats) {
  float best = start;
  KILN_UNROLL
  for (int i = 0; i < 4; i++) best = beats(quad.at[i], best) ? quad.at[i] : best;
  KILN_UNROLL
  for (int distance = 1; distance < kBlockLanes; distance *= 2) {
    const float other = __shfl_xor_sync(kAllLanes, best, distance);
    const bool other_is_earlier = (block_lane() & distance) != 0;
    if (other_is_earlier ? !beats(best, other) : beats(other, best)) best = other;
  }
  return best;
}

KILN_INLINE float farthest_from_zero(const Quad& quad) {
  return first_best(quad, 0, [](float a, float b) { return fabsf(a) > fabsf(b); });
}

KILN_INLINE float reciprocal_or_zero(float value) { return value == 0 ? 0 : 1 / value; }

// The block's 32 terms, added from the first to the last.
KILN_INLINE float sum_in_order(const Quad& terms) {
  float sum = 0;
  KILN_UNROLL
  for (int i = 0; i < 4 * kBlockLanes; i++) {
    sum = __fadd_rn(sum, __shfl_sync(kAllLanes, terms.at[i % 4], i / 4, kBlockLanes));
  }
  return sum;
}

// A lane's four codes, one a byte, and the block's header.
struct Quantized {
  u32 codes;
  float scale, offset;
};

// Evenly spaced levels: about zero, or from the least value to the greatest.
template <class F>
KILN_INLINE Quantized quantize_linear(const Quad& quad) {
  constexpr int kTopCode = (1 << (F::kLowBits + F::kHighBits)) - 1;
  constexpr float kHuge = 3.402823466e38F;
  Quantized result{};
  if constexpr (F::kHasOffset) {
    result.offset = first_best(quad, kHuge, [](float a, float b) { return a < b; });
    result.scale = (first_best(quad, -kHuge, [](float a, float b) { return a > b; }) - result.offset) / kTopCode;
  } else if constexpr (F::kLowBits == 8) {
    result.scale = fabsf(farthest_from_zero(quad)) / 127;
  } else {
    result.scale = farthest_from_zero(quad) / -F::kZero;
  }
  const float per_level = reciprocal_or_zero(result.scale);
  KILN_UNROLL
  for (int i = 0; i < 4; i++) {
    const float level = __fmul_rn(quad.at[i] - result.offset, per_level);
    const int code = F::kLowBits == 8 ? __float2int_rz(roundf(level))
                                      : lesser(__float2int_rz(__fadd_rn(level, F::kZero + 0.5F)), kTopCode);
    result.codes |= (code & kTopCode) << (8 * i);
  }
  return result;
}

// The nearest of a table's ascending levels, then the scale that fits them best, weighting each value by its square.
template <class F>
KILN_INLINE Quantized quantize_to_table(const Quad& quad) {
  const float extreme = farthest_from_zero(quad), per_level = 1 / (extreme / F::table(0));
  Quantized result{};
  Quad with_values, with_levels;
  KILN_UNROLL
  for (int i = 0; i < 4; i++) {
    const float value = quad.at[i], ideal = __fmul_rn(per_level, value);
    u32 code = 0;
    KILN_UNROLL
    for (int c = 1; c < 16; c++) code += __fsub_rn(ideal, F::table(c - 1)) >= __fsub_rn(F::table(c), ideal);
    const float level = F::table(code), weighted = __fmul_rn(__fmul_rn(value, value), level);
    with_values.at[i] = __fmul_rn(weighted, value);
    with_levels.at[i] = __fmul_rn(weighted, level);
    result.codes |= code << (8 * i);
  }
  const float numerator = sum_in_order(with_values), denominator = sum_in_order(with_levels);
  result.scale = denominator > 0 ? numerator / denominator : 0;
  return fabsf(extreme) < 1e-15F ? Quantized{} : result;
}

// Blocks are aligned to two bytes only.
KILN_INLINE void store_word(u8* to, u32 word) {
  reinterpret_cast<u16*>(to)[0] = word;
  reinterpret_cast<u16*>(to)[1] = word >> 16U;
}

// All lanes exchange; those that are `inside` store.
template <class F>
KILN_INLINE void store_block(u8* block, bool inside, const Quantized& part) {
  u32 low = part.codes;
  if constexpr (F::kLowBits == 4) {
    low &= 0x0f0f0f0fU;
    low |= __shfl_xor_sync(kAllLanes, low, 4) << 4U;
  }
  if (inside && block_lane() < F::kLowBits) store_word(block + F::low_bit(0) / 8 + 4 * block_lane(), low);
  if constexpr (F::kHighBits > 0) {
    // The multiplication gathers a bit of each byte into one nibble.
    const u32 nibble = (part.codes >> 4U & 0x01010101U) * 0x10204080U >> 28U;
    const u32 high = lane_sum<kBlockLanes>(nibble << (4 * block_lane()));
    if (inside && block_lane() == 0) store_word(block + F::high_bit(0) / 8, high);
  }
  if (inside && block_lane() < (F::kHasOffset ? 2 : 1)) {
    reinterpret_cast<u16*>(block)[block_lane()] = pack_halves(block_lane() == 0 ? part.scale : part.offset, 0);
  }
}

template <class F>
__global__ void __launch_bounds__(kLayerThreads) quantize_blocks(const BlockArguments args) {
  static_assert(F::kLength == 4 * kBlockLanes);
  allow_next_kernel();
  const Place<1> place(args.chunks);
  const Row floats = place.of(args.floats);
  Row blocks = place.of(args.blocks);
  wait_for_previous_kernel();

  const bool looks_up = args.lookup.numbers.data != nullptr && place.length > 0;
  const i64 number = looks_up ? look_up(args.lookup, place.row) : 0;
  const Quad quad = load<Access::any>(floats, place.first);
  Quantized part;
  if constexpr (F::kCoding == Coding::table) {
    part = quantize_to_table<F>(quad);
  } else {
    part = quantize_linear<F>(quad);
  }
  move_to(blocks, args.lookup, number);
  store_block<F>(blocks.data + place.first / F::kLength * blocks.step, place.first < blocks.length, part);
}

}  // namespace kiln::gpu::view
