// What the two IQ1 formats share. An 11-bit index gives eight weights of -1, 0 or 1, and a sign says whether an eighth
// is added to them all or taken off. Levels count in eighths.
#pragma once

#include "quant/codebook.cuh"
#include "quant/codebooks/iq1_s.cuh"

namespace kiln::gpu {

template <int Signs, int ScaleBits, int Group>
struct Iq1 : Codebook<8, 11, Signs, ScaleBits, Group> {
  static constexpr int kLargestLevel = 9;
  static constexpr float kUnit = 0.125F;

  static KILN_INLINE u32 entry(u32 index) { return table_entry(kCodebookOfIq1S + index); }
  static KILN_INLINE constexpr int table(u32 code) {
    return 8 * (static_cast<int>(code % 4) - 1) + (code < 4 ? 1 : -1);
  }
};

}  // namespace kiln::gpu
