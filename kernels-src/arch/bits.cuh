// Byte and bit shuffles.
#pragma once

#include "arch/base.cuh"

namespace kiln::gpu {

// Each nibble of `selector` picks a byte of (low, high); with its top bit set, that byte's sign in all eight bits.
KILN_INLINE u32 permute_bytes(u32 low, u32 high, u32 selector) {
  u32 result = 0;
#ifdef __CUDACC__
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
#else
  for (int i = 0; i < 4; i++, selector >>= 4U) {
    const u32 byte = (u64{high} << 32U | low) >> (8 * (selector & 7U)) & 0xffU;
    result |= ((selector & 8U) == 0 ? byte : (byte >> 7U) * 0xffU) << (8 * i);
  }
#endif
  return result;
}

// The bits of `ones` where `mask` is set, else those of `zeros`, in one instruction.
KILN_INLINE u32 select_bits(u32 mask, u32 ones, u32 zeros) {
#if KILN_HAS_F16_MATH  // any GPU with that has lop3
  asm("lop3.b32 %0, %0, %1, %2, 0xe4;" : "+r"(ones) : "r"(zeros), "r"(mask));
  return ones;
#else
  return (ones & mask) | (zeros & ~mask);
#endif
}

KILN_INLINE constexpr u32 in_each_byte(u32 value) { return value * 0x01010101U; }

// A signed byte of a word, as a float. Asked for in this form, it is one instruction on a unit that is otherwise idle.
KILN_INLINE float signed_byte(u32 word, int index) {
#ifdef __CUDACC__
  float value;
  asm("{.reg .b32 b; bfe.s32 b, %1, %2, 8; cvt.rn.f32.s8 %0, b;}" : "=f"(value) : "r"(word), "r"(8 * index));
  return value;
#else
  return static_cast<signed char>(word >> (8 * index));
#endif
}

// An entry of a format's table. No kernel writes it, which the comment tells the check of PDL kernels.
KILN_INLINE u32 table_entry(const u32* entry) {
#ifdef __CUDACC__
  u32 word;
  asm("ld.global.nc.b32 %0, [%1]; // kiln:constant" : "=r"(word) : "l"(entry));
  return word;
#else
  return *entry;
#endif
}

#ifdef __CUDACC__
// Hides where a value came from, so that the compiler keeps it in a register and does not work it out again in a loop.
KILN_INLINE int kept(int value) { return __shfl_xor_sync(0xffffffff, value, 0); }

// a / b for a below 2^20, in a quarter of the instructions.
KILN_INLINE int small_quotient(int a, int b) { return __float2int_rz(__fdividef(a + 0.5F, b)); }

// The larger magnitude, or a NaN if either is one.
KILN_INLINE float larger_magnitude(float a, float b) {
#if KILN_HAS_MMA_K16  // it came with the same generation
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(fabsf(a)), "f"(fabsf(b)));
  return a;
#else
  return as_float(max(as_bits(a) & 0x7fffffff, as_bits(b) & 0x7fffffff));
#endif
}
#endif

#if KILN_HAS_DP4A
// sum + the dot product of four signed bytes.
KILN_INLINE int dot_bytes(u32 a, u32 b, int sum) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}

// The same, with the bytes of `a` unsigned.
KILN_INLINE int dot_unsigned_bytes(u32 a, u32 b, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}
#endif

}  // namespace kiln::gpu
