#pragma once

#include "quant/codebooks/iq2_s.cuh"
#include "quant/iq2.cuh"

namespace kiln::gpu {

// An f16 factor, the low bytes of 32 indices, 256 signs, two more bits of each index, 16 scales.
struct IQ2_S : Iq2<10, kSignPerWeight, 16> {
  static constexpr int kBytes = 82;

  static KILN_INLINE u32 entry(u32 index) { return table_entry(kCodebookOfIq2S + index); }
  static KILN_INLINE u32 index_bit(u32 n) { return 8 * (2 + n); }
  static KILN_INLINE u32 high_index_bit(u32 n) { return 8 * 66 + 2 * n; }
  static KILN_INLINE u32 sign_bit(u32 octet) { return 8 * (34 + octet); }
  static KILN_INLINE u32 scale_bit(u32 group) { return 8 * 74 + 4 * group; }
};

}  // namespace kiln::gpu
