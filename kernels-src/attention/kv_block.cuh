// The blocks of 32 columns in a quantised KV cache. They are aligned to two bytes, so they are read in 16-bit words.
#pragma once

#include "quant/iq4_nl.cuh"
#include "quant/q4_0.cuh"
#include "quant/q4_1.cuh"
#include "quant/q5_0.cuh"
#include "quant/q5_1.cuh"
#include "quant/q8_0.cuh"
#include "quant/table_levels.cuh"

namespace kiln::gpu::attention {

// Where a block keeps the low bits of its `eighth`-th eight columns: in the bytes of four words.
template <class F>
struct CodePlace {
  static constexpr u32 kMask = (1U << F::kLowBits) - 1;
  int word;
  int shift;

  explicit KILN_INLINE CodePlace(int eighth) : word(F::low_bit(8 * eighth) / 16), shift(F::low_bit(8 * eighth) % 8) {}
  [[nodiscard]] KILN_INLINE u32 codes(u32 bytes) const {
    return (bytes >> shift & in_each_byte(kMask)) ^ in_each_byte(F::kFlip);
  }
};

// Whether the low bits alone give a column's level, so that two columns need only their own word.
template <class F>
constexpr bool kDecodesByWord = F::kCoding == Coding::linear&& F::kHighBits == 0;

// Level + kLevelBias of the first or second four of those columns, a byte each. word(i) gives the block's i-th word.
template <class F, class Word>
KILN_INLINE u32 four_levels(const Word& word, int eighth, int second) {
  const CodePlace<F> place(eighth);
  const u32 codes =
      place.codes(permute_bytes(word(place.word + 2 * second), word(place.word + 2 * second + 1), 0x5410));
  if constexpr (F::kCoding == Coding::table) {
    return TableLevels<F>::biased(permute_bytes(codes | codes >> 4U, 0, 0x20), 0);
  } else if constexpr (F::kHighBits == 1) {
    constexpr u32 kToEachByte = 0x2040810;  // multiplying by it moves each of four bits to bit 4 of its own byte
    const int bit = F::high_bit(8 * eighth + 4 * second);
    return codes | ((word(bit / 16) >> (bit % 16) & 15U) * kToEachByte & in_each_byte(16));
  } else {
    return codes;
  }
}

// The f16 scale, with any offset in the high half.
template <class F, class Word>
KILN_INLINE u32 line_of(const Word& word) {
  return F::kHasOffset ? permute_bytes(word(0), word(1), 0x5410) : word(0);
}

template <class F>
KILN_INLINE void decode_to_floats(float (&values)[8], const u16* block, int eighth) {
  const auto word = [&](int i) { return u32{block[i]}; };
  const float scale = half_to_float(block[0]), offset = F::kHasOffset ? half_to_float(block[1]) : 0;
  KILN_UNROLL
  for (int i = 0; i < 8; i++) {
    const int biased = static_cast<int>(four_levels<F>(word, eighth, i / 4) >> (8 * (i % 4)) & 0xffU);
    const auto level = static_cast<float>(biased - kLevelBias<F>);
    values[i] = F::kHasOffset ? scale * level + offset : scale * level;
  }
}

}  // namespace kiln::gpu::attention
