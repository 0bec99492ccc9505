#pragma once

#include "quant/q4_0.cuh"

namespace kiln::gpu {

// f16 scale, 32 fifth bits, 32 nibbles.
struct Q5_0 : Q4_0 {
  static constexpr int kBytes = 22, kHighBits = 1, kZero = 16;

  static KILN_INLINE int low_bit(int i) { return split_nibble_bit(6, i); }
  static KILN_INLINE int high_bit(int i) { return 8 * 2 + i; }
};

}  // namespace kiln::gpu
