#pragma once

#include "quant/format.cuh"

namespace kiln::gpu {

// An f16 scale, and 64 neighbouring two-bit codes for -1, 0, 1 and 2.
struct Q2_0 : FormatDefaults {
  static constexpr int kLength = 64, kBytes = 18, kLowBits = 2, kZero = 1;
  static constexpr Field kOwn{0, 2};

  static KILN_INLINE int low_bit(int i) { return 16 + 2 * i; }
  template <class H>
  static KILN_INLINE Scale scale(const H& header, int /*quarter*/, int /*group*/) {
    return {header.own.half(0), 0};
  }
};

}  // namespace kiln::gpu
