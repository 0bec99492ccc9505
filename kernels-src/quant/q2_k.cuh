#pragma once

#include "quant/format.cuh"

namespace kiln::gpu {

// Each 32 bytes hold 128 two-bit codes, in four planes.
KILN_INLINE int planar_pair_bit(int first_byte, int i) {
  return 8 * (first_byte + i / 128 * 32 + i % 32) + 2 * (i % 128 / 32);
}

// 16 bytes of 4-bit scale and minimum, 256 two-bit codes, f16 factors of the scales and of the minima.
struct Q2_K : FormatDefaults {
  static constexpr int kLength = 256, kBytes = 84, kLowBits = 2, kGroup = 16;
  static constexpr bool kHasOffset = true;
  static constexpr int kFactorAt = 80;
  static constexpr Field kShared{80, 4}, kOwn{0, 4};

  static KILN_INLINE int low_bit(int i) { return planar_pair_bit(16, i); }
  template <class H>
  static KILN_INLINE Scale scale(const H& header, int /*quarter*/, int group) {
    const u32 both = header.own.words[0];
    return {header.shared.half(0) * signed_byte(both & in_each_byte(15), group),
            -(header.shared.half(1) * signed_byte(both >> 4U & in_each_byte(15), group))};
  }
};

}  // namespace kiln::gpu
