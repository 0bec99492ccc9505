// Pairs of bf16, held in 32-bit words, and their product on tensor cores. Needs the feature mma_k16.
#pragma once

#include "arch/base.cuh"

namespace kiln::gpu {

KILN_INLINE u32 pack_bfloats(float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
}

// With the fragments of mma_f16.
KILN_INLINE void mma_bf16(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

}  // namespace kiln::gpu
