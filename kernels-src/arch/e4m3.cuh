// The 8-bit float with four bits of exponent. It has no infinity, and its largest magnitude, all ones, is NaN.
#pragma once

#include "arch/bits.cuh"

#ifdef __CUDACC__
#include "arch/half.cuh"
#endif

namespace kiln::gpu {

// The two in the high bytes of a word's halves, as f16s that are 256 times too small.
KILN_INLINE u32 small_halves_of_e4m3(u32 word) {
  const u32 magnitudes = word >> 1U & 0x3f803f80U, nans = (magnitudes + 0x00800080U) & 0x40004000U;
  return (word & 0x80008000U) | magnitudes | nans;
}

// The one in the low byte.
KILN_INLINE float e4m3_to_float(u32 bits) { return half_to_float(small_halves_of_e4m3(bits << 8U)) * 256; }

// The nearest, with ties to even; what is too large becomes 448.
KILN_INLINE u32 float_to_e4m3(float value) {
  constexpr u32 kNan = 0x7f, kInfinity = 0x7f800000, kExponentOffset = (127 - 7) << 3;
  const u32 given = as_bits(value) & 0x7fffffffU, size = lesser(given, as_bits(448.F));
  if (given > kInfinity) return kNan;
  // A float of 2^14 counts in the steps of the subnormals.
  const u32 code = size < as_bits(0x1p-6F) ? as_bits(as_float(size) + 0x1p14F) - as_bits(0x1p14F)
                                           : ((size + 0x7ffffU + (size >> 20U & 1U)) >> 20U) - kExponentOffset;
  return (as_bits(value) >> 24U & 0x80U) | code;
}

#if KILN_HAS_F16_MATH
// The first or the second two of a word's four, as f16.
KILN_INLINE u32 e4m3_to_halves(u32 word, int second) {
#if KILN_HAS_MMA_FP8 || KILN_HAS_BULK_COPY  // any GPU with one of these has the conversion
  u32 pairs[2];
  asm("{.reg .b16 l, h; mov.b32 {l, h}, %2; cvt.rn.f16x2.e4m3x2 %0, l; cvt.rn.f16x2.e4m3x2 %1, h;}"
      : "=r"(pairs[0]), "=r"(pairs[1])
      : "r"(word));
  return second ? pairs[1] : pairs[0];
#else
  constexpr u32 kTwice256 = 0x5c005c00;
  return multiply_halves(small_halves_of_e4m3(permute_bytes(word, 0, second ? 0x3424 : 0x1404)), kTwice256);
#endif
}
#endif

}  // namespace kiln::gpu
