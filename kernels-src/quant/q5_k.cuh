#pragma once

#include "quant/q4_k.cuh"

namespace kiln::gpu {

// Q4_K with 256 fifth bits before the nibbles.
struct Q5_K : Q4_K {
  static constexpr int kBytes = 176, kHighBits = 1;

  static KILN_INLINE int low_bit(int i) { return Q4_K::low_bit(i) + 8 * 32; }
  static KILN_INLINE int high_bit(int i) { return 8 * (16 + i % 32) + i / 32; }
};

}  // namespace kiln::gpu
