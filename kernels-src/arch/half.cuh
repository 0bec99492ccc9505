// Pairs of f16, held in 32-bit words.
#pragma once

#include "arch/base.cuh"

namespace kiln::gpu {

KILN_INLINE u32 pack_halves(float low, float high) {
  u32 pair;
#if KILN_HAS_MMA_K16  // the two-way conversion came with the same generation
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
#else
  asm("{.reg .b16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
      : "=r"(pair)
      : "f"(low), "f"(high));
#endif
  return pair;
}

#if KILN_HAS_F16_MATH
KILN_INLINE u32 multiply_halves(u32 a, u32 b) {
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// Both halves of `pair` times the low half of `line`.
KILN_INLINE u32 scale_halves(u32 pair, u32 line) {
  asm("{.reg .b16 l, h; .reg .b32 s; mov.b32 {l, h}, %1; mov.b32 s, {l, l}; mul.rn.f16x2 %0, %0, s;}"
      : "+r"(pair)
      : "r"(line));
  return pair;
}

// Both halves of `pair` times the low half of `line`, plus its high half. Subnormals cost nothing here.
KILN_INLINE u32 scale_and_shift_halves(u32 pair, u32 line) {
  asm("{.reg .b16 l, h; .reg .b32 s, o; mov.b32 {l, h}, %1; mov.b32 s, {l, l}; mov.b32 o, {h, h};"
      " fma.rn.f16x2 %0, %0, s, o;}"
      : "+r"(pair)
      : "r"(line));
  return pair;
}
#endif

}  // namespace kiln::gpu
