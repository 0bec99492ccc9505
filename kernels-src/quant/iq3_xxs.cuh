#pragma once

#include "quant/codebook.cuh"
#include "quant/codebooks/iq3_xxs.cuh"

namespace kiln::gpu {

// An f16 factor, 64 indices, then a word for each 32 weights: four times 7 signs and a 4-bit scale.
struct IQ3_XXS : Codebook<4, 8, kSignsWithParity, 4, 32> {
  static constexpr int kBytes = 98, kLargestLevel = 62;
  static constexpr float kUnit = 0.25F;

  static KILN_INLINE u32 entry(u32 index) { return table_entry(kCodebookOfIq3Xxs + index); }
  static KILN_INLINE u32 index_bit(u32 n) { return 8 * (2 + n); }
  static KILN_INLINE u32 sign_bit(u32 octet) { return 8 * (66 + octet / 4 * 4) + octet % 4 * 7; }
  static KILN_INLINE u32 scale_bit(u32 group) { return 8 * (66 + group * 4) + 28; }
};

}  // namespace kiln::gpu
