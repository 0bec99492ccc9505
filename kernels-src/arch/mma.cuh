// Products of a 16-row A by an 8-column B on one warp's tensor cores. Lane 4g + t holds rows g and g + 8 of A, column
// g of B, and of the sums (g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1). Needs mma_k8; uses mma_k16 if declared.
#pragma once

#include "arch/base.cuh"

namespace kiln::gpu {

// 16 values of k. a[0] and a[1] are the two rows at b0's k, a[2] and a[3] at b1's.
KILN_INLINE void mma_f16(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
#if KILN_HAS_MMA_K16
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
  KILN_UNROLL
  for (int i = 0; i < 2; i++) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i ? b1 : b0));
  }
#endif
}

// 16 signed bytes of k.
KILN_INLINE void mma_int8(int (&sum)[4], u32 top, u32 bottom, u32 b) {
#if KILN_HAS_MMA_K16
  asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])
      : "r"(top), "r"(bottom), "r"(b));
#else
  KILN_UNROLL
  for (int i = 0; i < 2; i++) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+r"(sum[2 * i]), "+r"(sum[2 * i + 1])
        : "r"(i ? bottom : top), "r"(b));
  }
#endif
}

// 32 signed bytes of k.
KILN_INLINE void mma_int8(int (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
#if KILN_HAS_MMA_K16
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
  mma_int8(sum, a[0], a[1], b0);
  mma_int8(sum, a[2], a[3], b1);
#endif
}

#if KILN_HAS_MMA_K16
KILN_INLINE u32 to_tf32(float value) {
  u32 rounded;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(value));
  return rounded;
}

// The tensor cores ignore the low bits.
KILN_INLINE u32 finite_to_tf32(float value) { return __float_as_uint(value) + 0x1000; }

// 8 values of k: t in a[0], a[1] and b0, and t + 4 in the others.
KILN_INLINE void mma_tf32(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
#endif

// 32 unsigned bytes of A by signed ones of B.
KILN_INLINE void mma_uint8(int (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
#if KILN_HAS_MMA_K16
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
  KILN_UNROLL
  for (int i = 0; i < 4; i++) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+r"(sum[i % 2 * 2]), "+r"(sum[i % 2 * 2 + 1])
        : "r"(a[i]), "r"(i < 2 ? b0 : b1));
  }
#endif
}

}  // namespace kiln::gpu
