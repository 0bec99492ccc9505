// The block-scaled product of 4-bit floats. Without the feature block_scaled_mma, a slow stand-in written from the PTX
// manual takes its place, so that the kernels around it can be tested on other GPUs.
#pragma once

#include "arch/warp.cuh"

namespace kiln::gpu {

// 64 values of k, in two blocks of 32; fragments are arranged as for mma_f16, with eight e2m1 codes a word. The two low
// bytes of a scale word are the blocks' e8m0 scales: row g's come from lane 4g, row g + 8's from lane 4g + 1, and
// column g's from lane 4g.
KILN_INLINE void mma_mxfp4(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1, u32 a_scales, u32 b_scales) {
#if KILN_HAS_BLOCK_SCALED_MMA
  asm("mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.scale_vec::2X.f32.e2m1.e2m1.f32.ue8m0 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3}, %10, {0, 0}, %11, {0, 0};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1), "r"(a_scales), "r"(b_scales));
#else
  struct StandIn {
    static __noinline__ float block_dot(u32 a_codes, u32 b_codes, u32 a_scales, u32 b_scales, int block, int element) {
      const auto doubled = [](u32 code) { return int(0xc8643210U >> 4 * (code & 7) & 15) * (code & 8 ? -1 : 1); };
      const int lane = threadIdx.x % kWarpSize, column = lane % 4 * 2 + element % 2;
      int dot = 0;
      for (int t = 0; t < 4; t++) {
        const u32 left = from_quad_lane(a_codes, t), right = __shfl_sync(kAllLanes, b_codes, 4 * column + t);
        for (int i = 0; i < 8; i++) dot += doubled(left >> 4 * i) * doubled(right >> 4 * i);
      }
      const int a_exponent = from_quad_lane(a_scales, element / 2) >> 8 * block & 255;
      const int b_exponent = __shfl_sync(kAllLanes, b_scales, 4 * column) >> 8 * block & 255;
      return ldexpf(dot, a_exponent + b_exponent - 2 * 127 - 2);
    }
  };
  KILN_UNROLL
  for (int i = 0; i < 4; i++) {
    sum[i] += StandIn::block_dot(a[i / 2], b0, a_scales, b_scales, 0, i) +
              StandIn::block_dot(a[2 + i / 2], b1, a_scales, b_scales, 1, i);
  }
#endif
}

}  // namespace kiln::gpu
