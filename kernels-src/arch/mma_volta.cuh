// Volta's mma.m8n8k4: four products of 8 by 8 over four values of k, each on a team of eight lanes.
#pragma once

#include "arch/warp.cuh"

namespace kiln::gpu {

// Lanes 4i to 4i + 3 and 16 + 4i to 16 + 4i + 3 work together.
KILN_INLINE int volta_team() { return lane_index() / 4 % 4; }
KILN_INLINE int volta_member() { return lane_index() % 4 + lane_index() / 16 * 4; }

// Member m gives row m of A and column m of B. Its sum i is that of row (m & 5) + (i & 2) and column (m & 2) + (i & 5).
KILN_INLINE void mma_volta(float (&s)[8], u32 a0, u32 a1, u32 b0, u32 b1) {
  asm("mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 {%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9}, {%10,%11}, "
      "{%0,%1,%2,%3,%4,%5,%6,%7};"
      : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3]), "+f"(s[4]), "+f"(s[5]), "+f"(s[6]), "+f"(s[7])
      : "r"(a0), "r"(a1), "r"(b0), "r"(b1));
}

// The same with the sums in two halves, but member m gives four columns of B's row m & 3, from column m & 4 on.
KILN_INLINE void mma_volta_by_rows(float (&low)[4], float (&high)[4], u32 a0, u32 a1, u32 b0, u32 b1) {
  asm("mma.sync.aligned.m8n8k4.row.row.f32.f16.f16.f32 {%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9}, {%10,%11}, "
      "{%0,%1,%2,%3,%4,%5,%6,%7};"
      : "+f"(low[0]), "+f"(low[1]), "+f"(low[2]), "+f"(low[3]), "+f"(high[0]), "+f"(high[1]), "+f"(high[2]),
        "+f"(high[3])
      : "r"(a0), "r"(a1), "r"(b0), "r"(b1));
}

}  // namespace kiln::gpu
