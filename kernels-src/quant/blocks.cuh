// A row of blocks without a codebook, as a GGUF file has it. Nothing here assumes any alignment but that of a plain
// float type.
#pragma once

#include "quant/format.cuh"

namespace kiln::gpu {

template <class F>
struct BlockRow {
  const u8* bytes;
  int columns;

  // Where, counted from the row's start, the low and the high bits of a column's code lie.
  static KILN_INLINE i64 low_bit(int column) { return block_bit(column) + F::low_bit(column % F::kLength); }
  static KILN_INLINE i64 high_bit(int column) { return block_bit(column) + F::high_bit(column % F::kLength); }

  // The same, in bytes, for byte `index` of the two parts of a piece's header.
  static KILN_INLINE i64 shared_byte(int piece, int index) {
    constexpr int kAt = F::kShared.at;
    return block_bit(piece * F::kPiece) / 8 + kAt + index;
  }
  static KILN_INLINE i64 own_byte(int piece, int index) {
    constexpr int kAt = F::kOwn.at, kBytes = greater(F::kOwn.bytes, 1);
    const int column = own_column(piece, index);
    return block_bit(column) / 8 + kAt + column % F::kLength / F::kPiece * kBytes + index % kBytes;
  }
  static KILN_INLINE int own_column(int piece, int index) {
    constexpr int kBytes = greater(F::kOwn.bytes, 1);
    return piece * F::kPiece + index / kBytes * F::kLength;
  }

  [[nodiscard]] KILN_INLINE CodedBlock<F> block(int column) const {
    constexpr int kBodyAt = F::kBody.at, kSharedAt = F::kShared.at;
    return {bytes + block_bit(column) / 8 + kBodyAt, bytes + block_bit(column) / 8 + kSharedAt};
  }

  // For bit fields, as is header().
  [[nodiscard]] KILN_INLINE u32 code(int column) const {
    if constexpr (F::kLowBits == 32) {
      return reinterpret_cast<const u32*>(bytes)[column];
    } else if constexpr (F::kLowBits == 16) {
      return reinterpret_cast<const u16*>(bytes)[column];
    } else {
      u32 bits = field(low_bit(column), F::kLowBits);
      if constexpr (F::kHighBits > 0) bits |= field(high_bit(column), F::kHighBits) << F::kLowBits;
      return bits ^ F::kFlip;
    }
  }

  // A block past the row's end has a header of zeros.
  [[nodiscard]] KILN_INLINE Header<F> header(int piece) const {
    Header<F> result{};
    KILN_UNROLL
    for (int i = 0; i < Header<F>::kSharedBytes; i++) {
      result.shared.words[i / 4] |= u32{bytes[shared_byte(piece, i)]} << (8 * (i % 4));
    }
    KILN_UNROLL
    for (int i = 0; i < Header<F>::kOwnBytes; i++) {
      if (own_column(piece, i) < columns) result.own.words[i / 4] |= u32{bytes[own_byte(piece, i)]} << (8 * (i % 4));
    }
    return result;
  }

 private:
  static KILN_INLINE i64 block_bit(int column) { return i64{column / F::kLength} * (8 * F::kBytes); }
  [[nodiscard]] KILN_INLINE u32 field(i64 bit, int width) const {
    return bytes[bit >> 3] >> (bit & 7) & ((1U << width) - 1);
  }
};

}  // namespace kiln::gpu
