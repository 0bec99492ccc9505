// Bringing matrices of 16-bit values into shared memory, and from there into the fragments of mma.
#pragma once

#include "arch/memory.cuh"

namespace kiln::gpu {

// As start_copy if `wanted`. If not, it reads nothing and writes zeros.
KILN_INLINE void start_copy_or_clear(void* to, const void* from, bool wanted) {
#if KILN_HAS_CP_ASYNC
  asm volatile(
      "{.reg .pred p; setp.eq.u32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p;}" ::"r"(shared_address(to)),
      "l"(from), "r"(u32{wanted})
      : "memory");
#else
  *static_cast<uint4*>(to) = wanted ? *static_cast<const uint4*>(from) : uint4{};
#endif
}

// As start_copy, but reads only the first `bytes` of the 16 and fills up with zeros. `bytes` is even.
KILN_INLINE void start_padded_copy(void* to, const void* from, int bytes) {
#if KILN_HAS_CP_ASYNC
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from), "r"(bytes)
               : "memory");
#else
  *static_cast<uint4*>(to) = bytes == 16 ? *static_cast<const uint4*>(from) : uint4{};
#pragma unroll 1
  for (int i = 0; i < bytes % 16 / 2; i++) static_cast<u16*>(to)[i] = static_cast<const u16*>(from)[i];
#endif
}

// Four 8 by 8 matrices. Lane 8i + r gives the address of row r of matrix i. Needs the feature mma_k8.
KILN_INLINE void load_matrices(u32 (&m)[4], u32 row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(row)
               : "memory");
}

KILN_INLINE void load_matrices_transposed(u32 (&m)[4], u32 row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(row)
               : "memory");
}

}  // namespace kiln::gpu
