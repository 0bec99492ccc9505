#pragma once

#include "quant/q4_0.cuh"

namespace kiln::gpu {

// Q4_0's block, with unevenly spaced levels.
struct IQ4_NL : Q4_0 {
  static constexpr Coding kCoding = Coding::table;

  static KILN_INLINE constexpr int table(u32 code) {
    // -127 -104 -83 -65 -49 -35 -22 -10, then 1 13 25 38 53 69 89 113
    const u64 bytes = code < 8 ? 0xf6eaddcfbfad9881ULL : 0x7159453526190d01ULL;
    return static_cast<signed char>(bytes >> (8 * (code % 8)));
  }
};

}  // namespace kiln::gpu
