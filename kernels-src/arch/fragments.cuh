// Loads of mma operands from shared memory. Needs mma_k8.
#pragma once

#include "arch/memory.cuh"

namespace kiln::gpu {

// Four 8 by 8 matrices of 16-bit values. Lane 8i + r gives the address of row r of matrix i.
KILN_INLINE void load_fragments(u32 (&words)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

}  // namespace kiln::gpu
