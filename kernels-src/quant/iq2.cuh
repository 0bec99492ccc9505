// What the three IQ2 formats share: an index for each octet, three magnitudes, and scales of 4 bits.
#pragma once

#include "quant/codebook.cuh"

namespace kiln::gpu {

template <int IndexBits, int Signs, int Group>
struct Iq2 : Codebook<8, IndexBits, Signs, 4, Group> {
  static constexpr int kLargestLevel = 43;
  static constexpr float kUnit = 0.125F;

  static KILN_INLINE constexpr int table(u32 code) {
    const int magnitude = code % 4 == 0 ? 8 : code % 4 == 1 ? 25 : 43;
    return code < 4 ? magnitude : -magnitude;
  }
};

}  // namespace kiln::gpu
