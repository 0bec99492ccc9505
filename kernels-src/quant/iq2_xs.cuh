#pragma once

#include "quant/codebooks/iq2_xs.cuh"
#include "quant/iq2.cuh"

namespace kiln::gpu {

// An f16 factor, then a 9-bit index and 7 signs for each octet, then 16 scales.
struct IQ2_XS : Iq2<9, kSignsWithParity, 16> {
  static constexpr int kBytes = 74;

  static KILN_INLINE u32 entry(u32 index) { return table_entry(kCodebookOfIq2Xs + index); }
  static KILN_INLINE u32 index_bit(u32 n) { return 8 * (2 + 2 * n); }
  static KILN_INLINE u32 high_index_bit(u32 n) { return index_bit(n) + 8; }
  static KILN_INLINE u32 sign_bit(u32 octet) { return index_bit(octet) + 9; }
  static KILN_INLINE u32 scale_bit(u32 group) { return 8 * 66 + 4 * group; }
};

}  // namespace kiln::gpu
