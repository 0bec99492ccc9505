#pragma once

#include "quant/iq4_nl.cuh"

namespace kiln::gpu {

// f16 factor, eight 6-bit scales (top bits, then nibbles), 256 nibbles with IQ4_NL's levels.
struct IQ4_XS : IQ4_NL {
  static constexpr int kLength = 256, kBytes = 136;
  static constexpr Field kShared{0, 8}, kOwn{0, 0};

  static KILN_INLINE int low_bit(int i) { return split_nibble_bit(8 + i / 32 * 16, i % 32); }
  template <class H>
  static KILN_INLINE Scale scale(const H& header, int quarter, int group) {
    const int index = 2 * quarter + group;
    const u32* words = header.shared.words;
    const u32 biased = (words[1] >> (4 * index) & 15U) | (words[0] >> (16 + 2 * index) & 3U) << 4U;
    return {header.shared.half(0) * static_cast<float>(static_cast<int>(biased) - 32), 0};
  }
};

}  // namespace kiln::gpu
