#pragma once

#include "quant/codebook.cuh"
#include "quant/codebooks/iq3_s.cuh"

namespace kiln::gpu {

// An f16 factor, the low bytes of 64 indices, their ninth bits, 256 signs, eight 4-bit scales.
struct IQ3_S : Codebook<4, 9, kSignPerWeight, 4, 32> {
  static constexpr int kBytes = 110, kLargestLevel = 15;
  static constexpr float kUnit = 1;
  static constexpr bool kOddLevels = true;

  static KILN_INLINE u32 entry(u32 index) { return table_entry(kCodebookOfIq3S + index); }
  static KILN_INLINE u32 index_bit(u32 n) { return 8 * (2 + n); }
  static KILN_INLINE u32 high_index_bit(u32 n) { return 8 * 66 + n; }
  static KILN_INLINE u32 sign_bit(u32 octet) { return 8 * (74 + octet); }
  static KILN_INLINE u32 scale_bit(u32 group) { return 8 * 106 + 4 * group; }
};

}  // namespace kiln::gpu
