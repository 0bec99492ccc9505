#pragma once

#include "quant/format.cuh"

namespace kiln::gpu {

// An f32 scale, 256 signed bytes, and the sum of each 16, which only the way back to the file needs.
struct Q8_K : FormatDefaults {
  static constexpr int kLength = 256, kBytes = 292, kLowBits = 8, kZero = 128;
  static constexpr u32 kFlip = 0x80;
  static constexpr Field kShared{0, 4}, kOwn{260, 8};

  static KILN_INLINE int low_bit(int i) { return 8 * (4 + i); }
  template <class H>
  static KILN_INLINE Scale scale(const H& header, int /*quarter*/, int /*group*/) {
    return {as_float(header.shared.words[0]), 0};
  }
};

}  // namespace kiln::gpu
