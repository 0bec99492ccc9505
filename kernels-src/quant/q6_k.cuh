#pragma once

#include "quant/q2_k.cuh"

namespace kiln::gpu {

// 256 nibbles, 256 pairs of high bits, 16 signed scales, their f16 factor.
struct Q6_K : FormatDefaults {
  static constexpr int kLength = 256, kBytes = 210, kLowBits = 4, kHighBits = 2, kZero = 32, kGroup = 16;
  static constexpr int kFactorAt = 208;
  static constexpr Field kShared{208, 2}, kOwn{192, 4};

  static KILN_INLINE int low_bit(int i) { return 8 * (i / 128 * 64 + i % 64) + 4 * (i / 64 % 2); }
  static KILN_INLINE int high_bit(int i) { return planar_pair_bit(128, i); }
  template <class H>
  static KILN_INLINE Scale scale(const H& header, int /*quarter*/, int group) {
    return {header.shared.half(0) * signed_byte(header.own.words[0], group), 0};
  }
};

}  // namespace kiln::gpu
