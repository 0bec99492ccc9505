// Integers and small helpers that the host and the device both compile. NVRTC has no standard headers.
#pragma once

#ifdef __CUDACC__
#define KILN_INLINE __forceinline__
#define KILN_UNROLL _Pragma("unroll")
#else
#define KILN_INLINE inline
#define KILN_UNROLL
#endif

// It keeps arguments that are indexed at run time from being copied, and Pascal lacks it.
#if KILN_HAS_MMA_K8
#define KILN_GRID_CONSTANT __grid_constant__
#else
#define KILN_GRID_CONSTANT
#endif

namespace kiln::gpu {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

constexpr int kWarpSize = 32;

template <class T>
KILN_INLINE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
KILN_INLINE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}
template <class T>
KILN_INLINE constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}
template <class T>
KILN_INLINE constexpr T round_up(T a, T multiple) {
  return ceil_div(a, multiple) * multiple;
}

KILN_INLINE float as_float(u32 bits) {
#ifdef __CUDACC__
  return __uint_as_float(bits);
#else
  return __builtin_bit_cast(float, bits);
#endif
}

KILN_INLINE u32 as_bits(float value) {
#ifdef __CUDACC__
  return __float_as_uint(value);
#else
  return __builtin_bit_cast(u32, value);
#endif
}

// The f16 in the low 16 bits.
KILN_INLINE float half_to_float(u32 bits) {
#ifdef __CUDACC__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<u16>(bits)));
  return value;
#else
  const u32 sign = (bits & 0x8000U) << 16U;
  const u32 rest = (bits & 0x7fffU) << 13U;
  const bool finite = (bits & 0x7c00U) != 0x7c00U;
  return as_float(sign | (finite ? as_bits(as_float(rest) * 0x1p112F) : rest | 0x7f800000U));
#endif
}

}  // namespace kiln::gpu
