#pragma once

#include "arch/base.cuh"

namespace kiln::gpu {

// The same value, about which the optimiser knows nothing. What is computed from it stays where it is written.
KILN_INLINE i64 opaque(i64 value) {
  asm volatile("" : "+l"(value));
  return value;
}

}  // namespace kiln::gpu
