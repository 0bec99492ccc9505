// Keys and values as the cache holds them, eight columns at a time.
#pragma once

#include "arch/bfloat.cuh"
#include "arch/bits.cuh"
#include "arch/half.cuh"
#include "attention/layout.cuh"
#include "quant/floats.cuh"
#include "quant/q4_0.cuh"
#include "quant/q8_0.cuh"

namespace kiln::gpu::attention {

// Eight 16-bit floats.
struct alignas(kUnit) Unit {
  u32 pairs[4];
};

// bf16 stays bf16 on the tensor cores. All else becomes f16.
template <class F>
constexpr bool kIsBfloat = F::kCoding == Coding::bf16;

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

// Where a block of q8_0 or q4_0 keeps the codes of its `eighth`-th eight columns: in the bytes of four 16-bit words.
template <class F>
struct CodePlace {
  static constexpr u32 kMask = (1U << F::kLowBits) - 1;
  int word;
  int shift;

  explicit KILN_INLINE CodePlace(int eighth) : word(F::low_bit(8 * eighth) / 16), shift(F::low_bit(8 * eighth) % 8) {}
  [[nodiscard]] KILN_INLINE u32 codes(u32 bytes) const {
    return (bytes >> shift & in_each_byte(kMask)) ^ in_each_byte(F::kFlip);
  }
};

#if KILN_HAS_F16_MATH
// Two of four codes as f16, times the low half of `scale`. A byte below 0x64 reads as 1024 plus the byte.
template <class F>
KILN_INLINE u32 decode_pair(u32 codes, int which, u32 scale) {
  constexpr u32 kOneAndMinusZero = 0x3c00U | (0xe400U + F::kZero) << 16;
  const u32 raised = permute_bytes(codes, in_each_byte(0x64), which == 0 ? 0x4140 : 0x4342);
  return scale_halves(scale_and_shift_halves(raised, kOneAndMinusZero), scale);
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
    const Unit loaded = reinterpret_cast<const Unit*>(row)[unit];
    KILN_UNROLL
    for (int i = 0; i < 8; i++) values[i] = decode_weight<F>(loaded.pairs[i / 2] >> (16 * (i % 2)), {});
  } else {
    const u16* block = block_of<F>(row, unit);
    const CodePlace<F> place(unit % 4);
    const Scale scale{half_to_float(block[0]), 0};
    KILN_UNROLL
    for (int i = 0; i < 8; i++) {
      values[i] = decode_weight<F>(place.codes(block[place.word + i / 2]) >> (8 * (i % 2)) & 0xffU, scale);
    }
  }
}

#if KILN_HAS_F16_MATH
template <class F>
KILN_INLINE Unit load_operands(const u8* row, int unit) {
  if constexpr (kIsFloat<F>) {
    return reinterpret_cast<const Unit*>(row)[unit];
  } else {
    const u16* block = block_of<F>(row, unit);
    const CodePlace<F> place(unit % 4);
    Unit result;
    KILN_UNROLL
    for (int i = 0; i < 4; i++) result.pairs[i] = decode_pair<F>(place.codes(block[place.word + i]), 0, block[0]);
    return result;
  }
}
#endif

}  // namespace kiln::gpu::attention
