#pragma once

#include "quant/q4_0.cuh"

namespace kiln::gpu {

// f16 scale, 32 signed bytes.
struct Q8_0 : Q4_0 {
  static constexpr int kBytes = 34, kLowBits = 8, kZero = 128, kPiece = 32;
  static constexpr u32 kFlip = 0x80;

  static KILN_INLINE int low_bit(int i) { return 8 * (2 + i); }
};

}  // namespace kiln::gpu
