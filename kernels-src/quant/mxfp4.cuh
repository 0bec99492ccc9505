#pragma once

#include "quant/format.cuh"

namespace kiln::gpu {

// e8m0 scale, 32 four-bit floats.
struct MXFP4 : FormatDefaults {
  static constexpr Coding kCoding = Coding::e2m1;
  static constexpr int kLength = 32, kBytes = 17, kLowBits = 4, kLargestLevel = 12;
  static constexpr Field kOwn{0, 1};

  static KILN_INLINE int low_bit(int i) { return split_nibble_bit(1, i); }
  static KILN_INLINE constexpr int table(u32 code) {
    const int magnitude = static_cast<int>(0xc8643210U >> (4 * (code % 8)) & 15U);
    return code < 8 ? magnitude : -magnitude;
  }
  template <class H>
  static KILN_INLINE Scale scale(const H& header, int /*quarter*/, int group) {
    // 2^(exponent - 128), as the levels are doubled. The second term is for the two that are subnormal.
    const int exponent = static_cast<int>(header.own.byte(group));
    return {as_float(greater((exponent - 1) * 0x800000, (exponent + 1) * 0x200000)), 0};
  }
};

}  // namespace kiln::gpu
