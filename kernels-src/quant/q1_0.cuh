#pragma once

#include "quant/codebook.cuh"

namespace kiln::gpu {

// An f16 scale and 128 signs, where a set bit is positive: a codebook of one entry. A k-tile has two blocks.
struct Q1_0 : Codebook<8, 0, kSignPerWeight, 0, 32> {
  static constexpr int kLength = 128, kBytes = 18, kLargestLevel = 1;
  static constexpr float kUnit = 1;

  static KILN_INLINE u32 entry(u32 /*index*/) { return 0; }
  static KILN_INLINE constexpr int table(u32 code) { return code < 4 ? -1 : 1; }
  static KILN_INLINE u32 sign_bit(u32 octet) { return 8 * (2 + octet); }

  template <class Shared>
  static KILN_INLINE Scale scale_of(const Shared& shared, int quarter, int /*group*/, u32 /*bits*/, float /*unit*/) {
    return {half_to_float(shared.words[0] >> (quarter / 2 * 16)), 0};
  }
};

}  // namespace kiln::gpu
