#pragma once

#include "quant/format.cuh"

namespace kiln::gpu {

// f16 scale, 32 nibbles.
struct Q4_0 : FormatDefaults {
  static constexpr int kLength = 32, kBytes = 18, kLowBits = 4, kZero = 8;
  static constexpr Field kOwn{0, 2};

  static KILN_INLINE int low_bit(int i) { return split_nibble_bit(2, i); }
  template <class H>
  static KILN_INLINE Scale scale(const H& header, int /*quarter*/, int group) {
    return {header.own.half(group), 0};
  }
};

}  // namespace kiln::gpu
