// The forms of wgmma that attention needs: both operands in shared memory, a B whose rows run along n, and bf16.
#pragma once

#include "arch/wgmma.cuh"

namespace kiln::gpu {

template <class T, int Tiles>
KILN_INLINE void pin_all(T (&fragments)[Tiles][4]) {
  KILN_UNROLL
  for (int i = 0; i < 4 * Tiles; i++) pin(fragments[i / 4][i % 4]);
}

// An operand in shared memory with one swizzled row of 128 bytes for each k. The next 64 columns are a panel further.
KILN_INLINE u64 transposed_operand(u32 address, u32 panel_bytes) {
  constexpr u64 kEightRows = 1024 / 16, kSwizzle128 = 1;
  return (address & 0x3ffff) >> 4 | u64{panel_bytes / 16} << 16 | kEightRows << 32 | kSwizzle128 << 62;
}

#define KILN_WGMMA_FORM(tiles, columns, type, first, inputs, ...)                                            \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type " {" KILN_NAMES_##tiles \
               "}, " inputs ";"                                                                              \
               : KILN_SUMS_##tiles(first)                                                                    \
               : __VA_ARGS__)
#define KILN_WGMMA_EITHER_TYPE(tiles, columns, ...)       \
  if constexpr (Bfloat) {                                 \
    KILN_WGMMA_FORM(tiles, columns, "bf16", __VA_ARGS__); \
  } else {                                                \
    KILN_WGMMA_FORM(tiles, columns, "f16", __VA_ARGS__);  \
  }

// d = a * b over 16 values of k, plus the old d if Add.
template <bool Bfloat, bool Add, int Tiles>
KILN_INLINE void wgmma_from_shared(float (&d)[Tiles][4], u64 a, u64 b) {
  static_assert(Tiles == 4 || Tiles == 8 || Tiles == 16);
  if constexpr (Tiles == 4) {
    KILN_WGMMA_EITHER_TYPE(4, 32, 0, "%16, %17, %18, 1, 1, 0, 0", "l"(a), "l"(b), "n"(int{Add}))
  } else if constexpr (Tiles == 8) {
    KILN_WGMMA_EITHER_TYPE(8, 64, 0, "%32, %33, %34, 1, 1, 0, 0", "l"(a), "l"(b), "n"(int{Add}))
  } else {
    KILN_WGMMA_EITHER_TYPE(16, 128, 0, "%64, %65, %66, 1, 1, 0, 0", "l"(a), "l"(b), "n"(int{Add}))
  }
}

// Up to 16 tiles of d, from the First on, += a * b, where b is a transposed_operand.
template <bool Bfloat, int First, int Tiles>
KILN_INLINE void wgmma_transposed(float (&d)[Tiles][4], const u32 (&a)[4], u64 b) {
  static_assert(Tiles == 8 || Tiles % 16 == 0);
  if constexpr (Tiles == 8) {
    KILN_WGMMA_EITHER_TYPE(8, 64, 0, "{%32,%33,%34,%35}, %36, 1, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]),
                           "l"(b))
  } else {
    KILN_WGMMA_EITHER_TYPE(16, 128, First, "{%64,%65,%66,%67}, %68, 1, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]),
                           "r"(a[3]), "l"(b))
  }
}

#undef KILN_WGMMA_EITHER_TYPE
#undef KILN_WGMMA_FORM

}  // namespace kiln::gpu
