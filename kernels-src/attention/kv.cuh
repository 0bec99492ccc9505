// Keys and values as the cache holds them, eight columns at a time.
#pragma once

#include "arch/bfloat.cuh"
#include "arch/bits.cuh"
#include "arch/half.cuh"
#include "attention/kv_block.cuh"
#include "attention/layout.cuh"
#include "quant/floats.cuh"
#include "quant/run.cuh"

namespace kiln::gpu::attention {

// Eight 16-bit floats.
struct alignas(kUnit) Unit {
  u32 pairs[4];
};

// bf16 stays bf16 on the tensor cores. All else becomes f16.
template <class F>
constexpr bool kIsBfloat = F::kCoding == Coding::bf16;

// Whether the tensor cores read it as it is.
template <class F>
constexpr bool kIsOperand = F::kLowBits == 16;

template <class F>
KILN_INLINE constexpr int bytes_of(int columns) {
  return columns / F::kLength * F::kBytes;
}

template <class F>
KILN_INLINE u32 pack_operands(float low, float high) {
  if constexpr (kIsBfloat<F>) {
    return pack_bfloats(low, high);
  } else {
    return pack_halves(low, high);
  }
}

// Adding the exponent's lowest bit to a full exponent carries into the sign.
template <class F>
KILN_INLINE bool is_finite(const Unit& unit) {
  constexpr u32 kExponents = kIsBfloat<F> ? 0x7f807f80U : 0x7c007c00U;
  constexpr u32 kLowest = kIsBfloat<F> ? 0x00800080U : 0x04000400U;
  u32 carries = 0;
  KILN_UNROLL
  for (const u32 pair : unit.pairs) carries |= (pair & kExponents) + kLowest;
  return (carries & 0x80008000U) == 0;
}

#if KILN_HAS_F16_MATH
// Two of four biased levels as f16, scaled by the block's line. A byte below 0x64 reads as 1024 plus the byte.
template <class F>
KILN_INLINE u32 decode_pair(u32 levels, int which, u32 line) {
  constexpr u32 kOneAndMinusBias = 0x3c00U | (0xe400U + kLevelBias<F>) << 16;
  const u32 raised = permute_bytes(levels, in_each_byte(0x64), which == 0 ? 0x4140 : 0x4342);
  const u32 pair = scale_and_shift_halves(raised, kOneAndMinusBias);
  return F::kHasOffset ? scale_and_shift_halves(pair, line) : scale_halves(pair, line);
}
#endif

template <class F>
KILN_INLINE const u16* block_of(const u8* row, int unit) {
  return reinterpret_cast<const u16*>(row + unit / 4 * F::kBytes);
}

// Columns 8 * unit to 8 * unit + 7 of a row in global memory.
template <class F>
KILN_INLINE void load_floats(float (&values)[8], const u8* row, int unit) {
  if constexpr (kIsFloat<F>) {
    view::Run<F> run;
    run.fetch_wide(row, 8 * unit);
    run.decode(0, values);
  } else {
    decode_to_floats<F>(values, block_of<F>(row, unit), unit % 4);
  }
}

#if KILN_HAS_F16_MATH
template <class F>
KILN_INLINE Unit load_operands(const u8* row, int unit) {
  if constexpr (kIsOperand<F>) {
    return reinterpret_cast<const Unit*>(row)[unit];
  } else if constexpr (F::kCoding == Coding::e4m3) {
    const uint2 bytes = reinterpret_cast<const uint2*>(row)[unit];
    return {{e4m3_to_halves(bytes.x, 0), e4m3_to_halves(bytes.x, 1), e4m3_to_halves(bytes.y, 0),
             e4m3_to_halves(bytes.y, 1)}};
  } else if constexpr (F::kCoding == Coding::f32) {
    float v[8];
    load_floats<F>(v, row, unit);
    return {{pack_halves(v[0], v[1]), pack_halves(v[2], v[3]), pack_halves(v[4], v[5]), pack_halves(v[6], v[7])}};
  } else {
    const u16* block = block_of<F>(row, unit);
    const auto word = [&](int i) { return u32{block[i]}; };
    const CodePlace<F> place(unit % 4);
    Unit result;
    KILN_UNROLL
    for (int i = 0; i < 4; i++) {
      result.pairs[i] = kDecodesByWord<F>
                            ? decode_pair<F>(place.codes(block[place.word + i]), 0, line_of<F>(word))
                            : decode_pair<F>(four_levels<F>(word, unit % 4, i / 2), i % 2, line_of<F>(word));
    }
    return result;
  }
}
#endif

}  // namespace kiln::gpu::attention
