// Byte and bit shuffles.
#pragma once

#include "arch/base.cuh"

namespace kiln::gpu {

// Each nibble of `selector` picks a byte of (low, high); with its top bit set, that byte's sign in all eight bits.
KILN_INLINE u32 permute_bytes(u32 low, u32 high, u32 selector) {
  u32 result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

// The bits of `ones` where `mask` is set, else those of `zeros`, in one instruction.
KILN_INLINE u32 select_bits(u32 mask, u32 ones, u32 zeros) { return (ones & mask) | (zeros & ~mask); }

KILN_INLINE constexpr u32 in_each_byte(u32 value) { return value * 0x01010101U; }

#if KILN_HAS_DP4A
// sum + the dot product of four signed bytes.
KILN_INLINE int dot_bytes(u32 a, u32 b, int sum) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}
#endif

}  // namespace kiln::gpu
