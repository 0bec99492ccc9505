#pragma once

#include "quant/format.cuh"

namespace kiln::gpu {

// e8m0 scale, 32 four-bit floats.
struct MXFP4 : FormatDefaults {
  static constexpr Coding kCoding = Coding::e2m1;
  static constexpr int kLength = 32, kBytes = 17, kLowBits = 4;
  static constexpr Field kOwn{0, 1};

  static KILN_INLINE int low_bit(int i) { return split_nibble_bit(1, i); }
  static KILN_INLINE constexpr int table(u32 code) {
    const int magnitude = static_cast<int>(0xc8643210U >> (4 * (code % 8)) & 15U);
    return code < 8 ? magnitude : -magnitude;
  }
  template <class H>
  static KILN_INLINE Scale scale(const H& header, int /*quarter*/, int group) {
    const u32 exponent = header.own.byte(group);  // the scale is halved, as the levels are doubled
    return {as_float(exponent < 2 ? 0x00200000U << exponent : (exponent - 1) << 23U), 0};
  }
};

}  // namespace kiln::gpu
