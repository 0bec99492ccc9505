#pragma once

#include "quant/format.cuh"

namespace kiln::gpu {

// f16 scale, f16 offset, 32 nibbles.
struct Q4_1 : FormatDefaults {
  static constexpr int kLength = 32, kBytes = 20, kLowBits = 4;
  static constexpr bool kHasOffset = true;
  static constexpr Field kOwn{0, 4};

  static KILN_INLINE int low_bit(int i) { return split_nibble_bit(4, i); }
  template <class H>
  static KILN_INLINE Scale scale(const H& header, int /*quarter*/, int group) {
    return {header.own.half(2 * group), header.own.half(2 * group + 1)};
  }
};

}  // namespace kiln::gpu
