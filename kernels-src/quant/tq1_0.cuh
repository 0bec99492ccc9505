#pragma once

#include "quant/format.cuh"

namespace kiln::gpu {

// Weights of -1, 0 and 1. A byte is a fraction in base 3, whose n-th digit is the whole part of three times what is
// left after n such steps. 32 bytes of five digits hold the first 160 weights, 16 more the next 80, and 4 bytes of four
// digits the last 16. Neighbouring weights are the same digit of neighbouring bytes. An f16 scale follows.
struct TQ1_0 : FormatDefaults {
  static constexpr int kLength = 256, kBytes = 54, kLowBits = 2, kZero = 1, kGroup = 16;
  static constexpr int kFactorAt = 52;
  static constexpr Field kShared{48, 6}, kBody{0, 48};

  static KILN_INLINE int unit_of(u32 index) { return index < 10 ? static_cast<int>(index % 2) : 2; }

  static KILN_INLINE Codes decode(const Bytes<16>& unit, const Bytes<6>& shared, u32 index) {
    constexpr u32 kLowPowers = 1U | 3U << 8U | 9U << 16U | 27U << 24U, kFourthPower = 81, kAlternateBytes = 0x00ff00ff;
    const bool last = index == 15;
    const u32 digit = index < 10 ? index / 2 : index - 10;
    const u32 power = digit == 4 ? kFourthPower : kLowPowers >> (8 * (digit % 4)) & 0xffU;
    Codes codes{};
    KILN_UNROLL
    for (u32 w = 0; w < 4; w++) {
      const u32 bytes = last ? shared.words[0] : unit.words[w], factor = last ? kLowPowers >> (8 * w) & 0xffU : power;
      const auto tripled = [&](u32 two) { return ((two & kAlternateBytes) * factor & kAlternateBytes) * 3; };
      codes.words[w] = permute_bytes(tripled(bytes), tripled(bytes >> 8U), 0x7531);
    }
    return codes;
  }

  template <class H>
  static KILN_INLINE Scale scale(const H& header, int /*quarter*/, int /*group*/) {
    return {header.shared.half(2), 0};
  }
};

}  // namespace kiln::gpu
