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
    const u32 pick = quarter % 2 == 0 ? 0x5410 : 0x7632;
    const u32 first = permute_bytes(words[1], words[2], pick);
    const u32 last = select_bits(in_each_byte(15), permute_bytes(words[3], words[3] >> 4U, pick), first >> 2U);
    const u32 fields = (quarter < 2 ? first : last) & in_each_byte(63);
    return {header.shared.half(0) * signed_byte(fields, group),
            -(header.shared.half(1) * signed_byte(fields, 2 + group))};
  }
};

}  // namespace kiln::gpu
