#pragma once

#include "quant/q4_1.cuh"

namespace kiln::gpu {

// f16 scale, f16 offset, 32 fifth bits, 32 nibbles.
struct Q5_1 : Q4_1 {
  static constexpr int kBytes = 24, kHighBits = 1;

  static KILN_INLINE int low_bit(int i) { return split_nibble_bit(8, i); }
  static KILN_INLINE int high_bit(int i) { return 8 * 4 + i; }
};

}  // namespace kiln::gpu
