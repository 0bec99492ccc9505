#pragma once

#include "quant/q2_k.cuh"

namespace kiln::gpu {

// 256 two-bit codes for -1, 0 and 1, and an f16 scale.
struct TQ2_0 : FormatDefaults {
  static constexpr int kLength = 256, kBytes = 66, kLowBits = 2, kZero = 1;
  static constexpr int kFactorAt = 64;
  static constexpr Field kShared{64, 2};

  static KILN_INLINE int low_bit(int i) { return planar_pair_bit(0, i); }
  template <class H>
  static KILN_INLINE Scale scale(const H& header, int /*quarter*/, int /*group*/) {
    return {header.shared.half(0), 0};
  }
};

}  // namespace kiln::gpu
