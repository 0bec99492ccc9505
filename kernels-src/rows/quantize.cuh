// From floats to blocks of 32 or to 8-bit floats, to the same bits as ggml's reference quantisers. That fixes the order
// of every rounding, so products and sums are written with the intrinsics that are never fused. Four lanes make a
// block.
#pragma once

#include "arch/warp.cuh"
#include "matmul/strided_arguments.cuh"
#include "quant/format.cuh"
#include "rows/arguments.cuh"
#include "tile/chunks.cuh"

namespace kiln::gpu::view {

KILN_INLINE int block_lane() { return threadIdx.x % kBlockLanes; }

// A lane's part of a block: a vec4 of each half. In a block of nibbles, those share their bytes.
using Values = Vec4[2];

// Of `start` and the block's values, the first that none beats.
template <class Beats>
KILN_INLINE float first_best(const Values& values, float start, Beats beats) {
  float best[2] = {start, start};
  KILN_UNROLL
  for (int half = 0; half < 2; half++) {
    KILN_UNROLL
    for (const float value : values[half].at) best[half] = beats(value, best[half]) ? value : best[half];
    KILN_UNROLL
    for (int distance = 1; distance < kBlockLanes; distance *= 2) {
      const float other = __shfl_xor_sync(kAllLanes, best[half], distance);
      const bool other_is_earlier = (block_lane() & distance) != 0;
      if (other_is_earlier ? !beats(best[half], other) : beats(other, best[half])) best[half] = other;
    }
  }
  return beats(best[1], best[0]) ? best[1] : best[0];
}

KILN_INLINE float farthest_from_zero(const Values& values) {
  return first_best(values, 0, [](float a, float b) { return fabsf(a) > fabsf(b); });
}

// The block's 32 terms, added from the first to the last.
KILN_INLINE float sum_in_order(const Values& terms) {
  float sum = 0;
  KILN_UNROLL
  for (int i = 0; i < 32; i++) sum = __fadd_rn(sum, from_quad_lane(terms[i / 16].at[i % 4], i / 4 % kBlockLanes));
  return sum;
}

// A lane's codes, one a byte, and the block's header.
struct Quantized {
  u32 codes[2];
  float scale, offset;
};

// Evenly spaced levels: about zero, or from the least value to the greatest.
template <class F>
KILN_INLINE Quantized quantize_linear(const Values& values) {
  constexpr int kTopCode = (1 << (F::kLowBits + F::kHighBits)) - 1;
  constexpr float kHuge = 3.402823466e38F;
  Quantized result{};
  if constexpr (F::kHasOffset) {
    result.offset = first_best(values, kHuge, [](float a, float b) { return a < b; });
    result.scale = (first_best(values, -kHuge, [](float a, float b) { return a > b; }) - result.offset) / kTopCode;
  } else if constexpr (F::kLowBits == 8) {
    result.scale = fabsf(farthest_from_zero(values)) / 127;
  } else {
    result.scale = farthest_from_zero(values) / -F::kZero;
  }
  const float per_level = result.scale == 0 ? 0 : 1 / result.scale;
  KILN_UNROLL
  for (int i = 0; i < 8; i++) {
    const float level = __fmul_rn(values[i / 4].at[i % 4] - result.offset, per_level);
    const int code = F::kLowBits == 8 ? __float2int_rz(roundf(level))
                                      : lesser(__float2int_rz(__fadd_rn(level, F::kZero + 0.5F)), kTopCode);
    result.codes[i / 4] |= (code & kTopCode) << (i % 4 * 8);
  }
  return result;
}

// The nearest of a table's ascending levels, then the scale that fits them best, weighting each value by its square.
template <class F>
KILN_INLINE Quantized quantize_to_table(const Values& values) {
  const float extreme = farthest_from_zero(values), per_level = 1 / (extreme / F::table(0));
  Quantized result{};
  Values with_values, with_levels;
  KILN_UNROLL
  for (int i = 0; i < 8; i++) {
    const float value = values[i / 4].at[i % 4], ideal = __fmul_rn(per_level, value);
    u32 code = 0;
    KILN_UNROLL
    for (int c = 1; c < 16; c++) code += __fsub_rn(ideal, F::table(c - 1)) >= __fsub_rn(F::table(c), ideal);
    const float level = F::table(code), weighted = __fmul_rn(__fmul_rn(value, value), level);
    with_values[i / 4].at[i % 4] = __fmul_rn(weighted, value);
    with_levels[i / 4].at[i % 4] = __fmul_rn(weighted, level);
    result.codes[i / 4] |= code << (i % 4 * 8);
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

// The fifth bits of four codes. The multiplication gathers a bit of each byte into one nibble.
KILN_INLINE u32 fifth_bits(u32 codes) { return (codes >> 4U & in_each_byte(1)) * 0x10204080U >> 28U; }

// All lanes exchange; those that are `inside` store.
template <class F>
KILN_INLINE void store_block(u8* block, bool inside, const Quantized& part) {
  if constexpr (F::kHighBits > 0) {
    const u32 own = fifth_bits(part.codes[0]) | fifth_bits(part.codes[1]) << 16U;
    const u32 all = lane_sum<kBlockLanes>(own << (4 * block_lane()));
    if (inside && block_lane() == 0) store_word(block + F::high_bit(0) / 8, all);
  }
  if (!inside) return;
  u8* codes = block + F::low_bit(0) / 8 + 4 * block_lane();
  if constexpr (F::kLowBits == 4) {
    store_word(codes, select_bits(in_each_byte(15), part.codes[0], part.codes[1] << 4U));
  } else {
    store_word(codes, part.codes[0]);
    store_word(codes + 16, part.codes[1]);
  }
  if (block_lane() < (F::kHasOffset ? 2 : 1)) {
    reinterpret_cast<u16*>(block)[block_lane()] = pack_halves(block_lane() == 0 ? part.scale : part.offset, 0);
  }
}

// Calls visit(half, i, the column of values[half].at[i]) for those of a lane's values that the row has.
template <class Visit>
KILN_INLINE void for_each_column(const Row& row, int column, const Visit& visit) {
  KILN_UNROLL
  for (int i = 0; i < 8; i++) {
    const int own = column + i / 4 * 16 + i % 4;
    if (own < row.length) visit(i / 4, i % 4, own);
  }
}

// `column` is that of the lane's first value.
template <class F>
KILN_INLINE void store_quantized(const Row& blocks, int column, const Values& values) {
  if constexpr (F::kCoding == Coding::e4m3) {
    for_each_column(blocks, column, [&](int half, int i, int own) {
      blocks.data[own * blocks.step] = float_to_e4m3(values[half].at[i]);
    });
  } else {
    static_assert(F::kLength == kRunLength * kBlockLanes);
    Quantized part;
    if constexpr (F::kCoding == Coding::table) {
      part = quantize_to_table<F>(values);
    } else {
      part = quantize_linear<F>(values);
    }
    store_block<F>(blocks.data + column / F::kLength * blocks.step, column < blocks.length, part);
  }
}

template <class F>
KILN_INLINE void run_quantize_blocks(const BlockArguments& args) {
  allow_next_kernel();
  const Place<1, kRunLength> place(args.chunks);
  const Row floats = place.of(args.floats);
  Row blocks = place.of(args.blocks);
  wait_for_previous_kernel();

  const int column = place.first - 4 * block_lane();
  if (kIsFloat<F> && floats.element == Element::block) {  // a copy of 8-bit floats
    return for_each_column(blocks, column,
                           [&](int, int, int own) { blocks.data[own * blocks.step] = floats.data[own * floats.step]; });
  }
  const Values fetched = {fetch<Access::any>(floats, column), fetch<Access::any>(floats, column + 16)};
  if (args.lookup.numbers.data != nullptr && place.length > 0)
    move_to(blocks, args.lookup, look_up(args.lookup, place.row));
  store_quantized<F>(blocks, column, {widen<Access::any>(floats, fetched[0]), widen<Access::any>(floats, fetched[1])});
}

template <class F>
__global__ void __launch_bounds__(kRowThreads, kRowBlocks) quantize_blocks(const BlockArguments args) {
  run_quantize_blocks<F>(args);
}

}  // namespace kiln::gpu::view
