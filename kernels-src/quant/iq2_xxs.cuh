#pragma once

#include "quant/codebooks/iq2_xxs.cuh"
#include "quant/iq2.cuh"

namespace kiln::gpu {

// An f16 factor, then 8 bytes for each 32 weights: four indices, four times 7 signs, a scale.
struct IQ2_XXS : Iq2<8, kSignsWithParity, 32> {
  static constexpr int kBytes = 66;

  static KILN_INLINE u32 entry(u32 index) { return table_entry(kCodebookOfIq2Xxs + index); }
  static KILN_INLINE u32 index_bit(u32 n) { return 8 * (2 + n / 4 * 8 + n % 4); }
  static KILN_INLINE u32 sign_bit(u32 octet) { return 8 * (6 + octet / 4 * 8) + octet % 4 * 7; }
  static KILN_INLINE u32 scale_bit(u32 group) { return 8 * (6 + group * 8) + 28; }
};

}  // namespace kiln::gpu
