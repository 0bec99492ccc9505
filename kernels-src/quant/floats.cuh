#pragma once

#include "quant/format.cuh"

namespace kiln::gpu {

// The plain types. Their pieces are short, to take no more registers and shared memory than a quantised one.
template <Coding Kind, int Bits>
struct PlainFloat : FormatDefaults {
  static constexpr Coding kCoding = Kind;
  static constexpr int kLength = 1, kBytes = Bits / 8, kLowBits = Bits;
  static constexpr int kPiece = 512 / Bits, kGroup = kPiece;

  static KILN_INLINE int low_bit(int /*i*/) { return 0; }
  template <class H>
  static KILN_INLINE Scale scale(const H& /*header*/, int /*quarter*/, int /*group*/) {
    return {1, 0};
  }
};

using F32 = PlainFloat<Coding::f32, 32>;
using F16 = PlainFloat<Coding::f16, 16>;
using BF16 = PlainFloat<Coding::bf16, 16>;
using F8_E4M3 = PlainFloat<Coding::e4m3, 8>;

}  // namespace kiln::gpu
