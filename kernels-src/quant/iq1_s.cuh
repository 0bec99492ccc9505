#pragma once

#include "quant/iq1.cuh"

namespace kiln::gpu {

// An f16 factor, the low bytes of 32 indices, then 16 bits for each 32 weights: three more bits of each of their four
// indices, a 3-bit scale, a sign.
struct IQ1_S : Iq1<kSignPer32, 3, 32> {
  static constexpr int kBytes = 50;

  static KILN_INLINE u32 index_bit(u32 n) { return 8 * (2 + n); }
  static KILN_INLINE u32 high_index_bit(u32 n) { return 8 * 34 + n / 4 * 16 + n % 4 * 3; }
  static KILN_INLINE u32 sign_bit(u32 octet) { return 8 * 34 + octet / 4 * 16 + 15; }
  static KILN_INLINE u32 scale_bit(u32 group) { return 8 * 34 + group * 16 + 12; }
};

}  // namespace kiln::gpu
