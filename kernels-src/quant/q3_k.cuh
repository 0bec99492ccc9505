#pragma once

#include "quant/q2_k.cuh"

namespace kiln::gpu {

// 256 third bits, 256 two-bit codes, sixteen 6-bit scales in 12 bytes, their f16 factor.
struct Q3_K : FormatDefaults {
  static constexpr int kLength = 256, kBytes = 110, kLowBits = 2, kHighBits = 1, kZero = 4, kGroup = 16;
  static constexpr int kFactorAt = 108;
  static constexpr Field kShared{96, 14};

  static KILN_INLINE int low_bit(int i) { return planar_pair_bit(32, i); }
  static KILN_INLINE int high_bit(int i) { return 8 * (i % 32) + i / 32; }
  template <class H>
  static KILN_INLINE Scale scale(const H& header, int quarter, int group) {
    const u32* words = header.shared.words;
    const u32 low = (quarter % 2 == 0 ? words[0] : words[1]) >> (quarter / 2 * 4) & in_each_byte(15);
    const u32 biased = low | (words[2] >> (2 * quarter) & in_each_byte(3)) << 4U;
    return {header.shared.half(6) * (signed_byte(biased, group) - 32), 0};
  }
};

}  // namespace kiln::gpu
