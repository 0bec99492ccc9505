// Eight neighbouring weights of a row in the file's layout. In every format they share a scale. Bit fields lie in
// neighbouring bytes at one shift, so a few word-wide operations decode them.
#pragma once

#include "arch/bits.cuh"
#include "arch/opaque.cuh"
#include "matmul/strided_arguments.cuh"
#include "quant/codebook.cuh"

namespace kiln::gpu::view {

// Loads Count bytes in the widest units that the format's blocks are aligned to.
template <class F, int Count>
KILN_INLINE void gather(u32* words, const u8* from) {
  constexpr int kUnit = block_alignment(F::kBytes);
  KILN_UNROLL
  for (int i = 0; i < Count; i += kUnit) {
    const u32 unit = kUnit == 4   ? *reinterpret_cast<const u32*>(from + i)
                     : kUnit == 2 ? *reinterpret_cast<const u16*>(from + i)
                                  : from[i];
    words[i / 4] |= unit << (8 * (i % 4));
  }
}

// A run that is value-initialised decodes to zeros.
template <class F, bool Plain = kIsFloat<F>, bool HasDigits = kHasDigits<F>, bool HasCodebook = kHasCodebook<F>>
struct Run {
  u32 low[2], high[2];
  Header<F> header;

  KILN_INLINE void fetch(const u8* row, i64 step, u32 column) {
    constexpr int kSharedAt = F::kShared.at, kOwnAt = F::kOwn.at, kOwnBytes = F::kOwn.bytes;
    const u8* block = row + column / F::kLength * step;
    const u32 i = column % F::kLength;
    if (low_bits_adjoin()) {
      gather<F, 2>(low, block + (F::low_bit(i) >> 3));
    } else {
      gather<F, kRunLength>(low, block + (F::low_bit(i) >> 3));
    }
    if constexpr (F::kHighBits > 0) {
      if (high_bits_adjoin()) {
        high[0] = block[F::high_bit(i) >> 3];
      } else {
        gather<F, kRunLength>(high, block + (F::high_bit(i) >> 3));
      }
    }
    gather<F, Header<F>::kSharedBytes>(header.shared.words, block + kSharedAt);
    gather<F, kOwnBytes>(header.own.words, block + kOwnAt + i / F::kPiece * kOwnBytes);
  }

  KILN_INLINE void decode(u32 column, float (&values)[kRunLength]) const {
    const u32 i = column % F::kLength;
    const Scale scale = F::scale(header, i / F::kPiece, i % F::kPiece / F::kGroup);
    KILN_UNROLL
    for (int word = 0; word < 2; word++) {
      u32 codes = low_bits_adjoin() ? spread_pairs(low[0] >> (8 * word) & 0xffU) : low[word] >> (F::low_bit(i) & 7);
      codes &= in_each_byte((1U << F::kLowBits) - 1);
      if constexpr (F::kHighBits > 0) {
        // The multiplication moves each of four neighbouring bits to a byte of its own.
        const u32 spread =
            high_bits_adjoin() ? (high[0] >> (4 * word) & 15U) * 0x204081U : high[word] >> (F::high_bit(i) & 7);
        codes |= (spread & in_each_byte((1U << F::kHighBits) - 1)) << F::kLowBits;
      }
      codes ^= in_each_byte(F::kFlip);
      KILN_UNROLL
      for (int j = 0; j < 4; j++) values[4 * word + j] = decode_weight<F>(codes >> (8 * j) & 0xffU, scale);
    }
  }

 private:
  static KILN_INLINE u32 spread_pairs(u32 byte) { return byte | byte << 6U | byte << 12U | byte << 18U; }
  static KILN_INLINE bool low_bits_adjoin() { return F::low_bit(1) - F::low_bit(0) == 2; }
  static KILN_INLINE bool high_bits_adjoin() { return F::high_bit(1) - F::high_bit(0) == 1; }
};

template <class F>
struct Run<F, false, true, false> {
  Bytes<16> unit;
  Bytes<F::kShared.bytes> shared;

  KILN_INLINE void fetch(const u8* row, i64 step, u32 column) {
    constexpr int kBodyAt = F::kBody.at, kSharedAt = F::kShared.at;
    const u8* block = row + column / F::kLength * step;
    gather<F, 16>(unit.words, block + kBodyAt + 16 * F::unit_of(column % F::kLength / Codes::kWeights));
    gather<F, F::kShared.bytes>(shared.words, block + kSharedAt);
  }

  KILN_INLINE void decode(u32 column, float (&values)[kRunLength]) const {
    const u32 i = column % F::kLength;
    decode_eight<F>(F::decode(unit, shared, i / Codes::kWeights), shared, i, values);
  }
};

template <class F>
struct Run<F, false, false, true> {
  Octet<F> octet;

  KILN_INLINE void fetch(const u8* row, i64 step, u32 column) {
    octet = Octet<F>::of(row + column / F::kLength * step, column % F::kLength);
  }
  KILN_INLINE void decode(u32 /*column*/, float (&values)[kRunLength]) const { octet.decode(values); }
};

template <class F>
struct Run<F, true, false, false> {
  static constexpr int kWords = kRunLength * F::kBytes / 4;
  u32 words[kWords];

  KILN_INLINE void fetch_wide(const u8* row, u32 column) {
    if constexpr (kWords == 2) {
      const uint2 bits = *reinterpret_cast<const uint2*>(row + column);
      words[0] = bits.x;
      words[1] = bits.y;
    }
    KILN_UNROLL
    for (int i = 0; i + 3 < kWords; i += 4) {
      const uint4 bits = reinterpret_cast<const uint4*>(row + u64{column} * F::kBytes)[i / 4];
      words[i] = bits.x;
      words[i + 1] = bits.y;
      words[i + 2] = bits.z;
      words[i + 3] = bits.w;
    }
  }

  KILN_INLINE void fetch_singly(const u8* from, i64 step, int count) {
    KILN_UNROLL
    for (int i = 0; i < kRunLength; i++, from += step) {
      if (i >= count) continue;
      if constexpr (F::kBytes == 4) {
        words[i] = *reinterpret_cast<const u32*>(from);
      } else {
        const u32 bits = F::kBytes == 2 ? *reinterpret_cast<const u16*>(from) : *from;
        words[i * F::kBytes / 4] |= bits << (i * F::kLowBits % 32);
      }
    }
  }

  KILN_INLINE void decode(u32 /*column*/, float (&values)[kRunLength]) const {
    KILN_UNROLL
    for (int i = 0; i < kRunLength; i++) {
      values[i] = decode_weight<F>(words[i * F::kBytes / 4] >> (i * F::kLowBits % 32), {});
    }
  }
};

// The runs at one column of several rows. Nothing past a row's end is read; it counts as zeros.
template <class F, int Count>
KILN_INLINE void fetch_runs(Run<F> (&runs)[Count], const u8* const (&rows)[Count], const Operand& operand, int column,
                            int columns) {
  if constexpr (kIsFloat<F>) {
    if (operand.wide && column + kRunLength <= columns) {
      KILN_UNROLL
      for (int i = 0; i < Count; i++) runs[i].fetch_wide(rows[i], column);
      return;
    }
  }
  KILN_UNROLL
  for (int i = 0; i < Count; i++) runs[i] = {};
  if (column >= columns) return;
  // Otherwise the compiler for Blackwell keeps the address of every single element in registers through the caller's
  // loop.
  const i64 step = opaque(operand.step);
  KILN_UNROLL
  for (int i = 0; i < Count; i++) {
    if constexpr (kIsFloat<F>) {
      runs[i].fetch_singly(rows[i] + column * step, step, columns - column);
    } else {
      runs[i].fetch(rows[i], step, column);
    }
  }
}

}  // namespace kiln::gpu::view
