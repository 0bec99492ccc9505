#pragma once

#include "quant/format.cuh"

namespace kiln::gpu {

// f16 factors of the scales and of the minima, eight 6-bit scales and minima in 12 bytes, 256 nibbles.
struct Q4_K : FormatDefaults {
  static constexpr int kLength = 256, kBytes = 144, kLowBits = 4;
  static constexpr bool kHasOffset = true;
  static constexpr Field kShared{0, 16};

  static KILN_INLINE int low_bit(int i) { return 8 * (16 + i / 64 * 32 + i % 32) + 4 * (i / 32 % 2); }
  template <class H>
  static KILN_INLINE Scale scale(const H& header, int quarter, int group) {
    // The first four scales and minima are the low six bits of a word each. The last four have their low nibbles in a
    // third word, and their top bits in what the first four leave.
    const u32* words = header.shared.words;
    const int shift = quarter % 2 * 16;
    const u32 first = (words[1] >> shift & 0xffffU) | words[2] >> shift << 16U;
    const u32 last =
        (words[3] >> shift & 0x0f0fU) | (words[3] >> shift << 12U & 0x0f0f0000U) | (first >> 2U & 0x30303030U);
    const Bytes<4> fields{{quarter < 2 ? first & 0x3f3f3f3fU : last}};
    return {header.shared.half(0) * static_cast<float>(fields.byte(group)),
            -(header.shared.half(1) * static_cast<float>(fields.byte(2 + group)))};
  }
};

}  // namespace kiln::gpu
