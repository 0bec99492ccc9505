// The levels of a format with a table of 16, four at a time.
#pragma once

#include "quant/format.cuh"

namespace kiln::gpu {

// `codes` has eight of them in its nibbles, and `half_word` picks four.
template <class F>
class TableLevels {
 public:
  // The magnitudes of those that are in one half of the table, and zeros for the others: a permute whose selector has
  // its top bit set gives a byte's sign.
  template <int Half>
  static KILN_INLINE u32 of_half(u32 codes, int half_word) {
    constexpr u32 kLow = magnitudes(8 * Half), kHigh = magnitudes(8 * Half + 4);
    const u32 selectors = Half == 0 ? codes : codes ^ 0x88888888;
    return permute_bytes(kLow, kHigh, half_word == 0 ? selectors : selectors >> 16);
  }

  // 128 + the levels.
  static KILN_INLINE u32 biased(u32 codes, int half_word) {
    const u32 first = of_half<0>(codes, half_word), second = of_half<1>(codes, half_word);
    return F::table(7) > 0 ? in_each_byte(128) + first - second : in_each_byte(128) - first + second;
  }

 private:
  static constexpr u32 magnitudes(int first) {
    u32 bytes = 0;
    for (int i = 0; i < 4; i++) bytes |= u32(greater(F::table(first + i), -F::table(first + i))) << 8 * i;
    return bytes;
  }
};

}  // namespace kiln::gpu
