#pragma once

#include "quant/mxfp4.cuh"

namespace kiln::gpu {

// Four unsigned e4m3 scales, then 16 four-bit floats for each.
struct NVFP4 : MXFP4 {
  static constexpr int kLength = 64, kBytes = 36, kGroup = 16;
  static constexpr Field kOwn{0, 4};

  static KILN_INLINE int low_bit(int i) { return 8 * (4 + i / 16 * 8 + i % 8) + 4 * (i / 8 % 2); }
  template <class H>
  static KILN_INLINE Scale scale(const H& header, int /*quarter*/, int group) {
    // Moved to where an f16 has them, these bits are worth 1/256 of the scale. The code for NaN counts as zero.
    const u32 code = header.own.byte(group);
    return {code == 0x7f ? 0 : half_to_float((code & 0x7fU) << 7U) * 128, 0};
  }
};

}  // namespace kiln::gpu
