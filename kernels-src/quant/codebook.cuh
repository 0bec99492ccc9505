// Formats in which an index into a codebook gives the magnitudes of several weights, and further bits their signs.
//
// Repacking reorders the bits of each piece, so that a shift and a mask apply eight signs, and an index is one field.
#pragma once

#include "quant/format.cuh"

namespace kiln::gpu {

// A field of up to 8 bits, in memory of any alignment.
KILN_INLINE u32 bits_at(const u8* bytes, u32 bit, u32 width) {
  const u32 next = bit % 8 + width > 8 ? bytes[bit / 8 + 1] : 0;
  return (bytes[bit / 8] | next << 8U) >> (bit % 8) & ((1U << width) - 1);
}

// How many sign bits 32 weights have. An octet is eight neighbouring weights.
constexpr int kSignPerWeight = 32;
constexpr int kSignsWithParity = 28;  // an octet's last sign makes the number of its negative weights even
constexpr int kSignPerOctet = 4;
constexpr int kSignPer32 = 1;

// A format derives from this and adds
//   kBytes, kUnit           a scale is the block's f16 factor times kUnit times (2 * the scale's bits + 1);
//   entry(index)            for Entry = 4, a biased level in each byte; for 8, a code from 0 to 3 in each nibble. Both
//                           are in the order of byte_of_weight();
//   table(code)             for Entry = 8, the level; a sign adds 4 to the code;
// and at which bit of the file's block these begin:
//   index_bit(n), high_index_bit(n)    the low 8 bits of the n-th index, and the others;
//   sign_bit(octet), scale_bit(group).
template <int Entry, int IndexBits, int Signs, int ScaleBits, int Group>
struct Codebook : FormatDefaults {
  static constexpr Coding kCoding = Coding::codebook;
  static constexpr int kLength = 256, kLowBits = 8, kZero = 128, kGroup = Group;
  static constexpr int kEntry = Entry, kIndexBits = IndexBits, kSigns = Signs, kScaleBits = ScaleBits;

  // A repacked piece has a word of signs for each 32 weights if each weight has one, then the indices, then any other
  // signs, then the scales. With parity, the first two scales lie where the last signs would.
  static constexpr bool kHasSignWords = Signs >= kSignsWithParity;
  static constexpr int kScalesInSigns = Signs == kSignsWithParity ? 2 : 0;
  static constexpr int kIndicesAt = kHasSignWords ? kPiece : 0;
  static constexpr int kSignsAt = kIndicesAt + kPiece / Entry * IndexBits;
  static constexpr int kScalesAt = kSignsAt + (kHasSignWords ? 0 : 2 * Signs);
  static constexpr Field kShared{0, 2}, kOwn{0, (kScalesAt + (kPiece / Group - kScalesInSigns) * ScaleBits) / 8};

  // Where a word of signs has that of weight i of its first octet. The other three octets' are in the next bits.
  static KILN_INLINE constexpr int place_of_sign(int i) {
    return Entry == 8 ? i / 4 * 16 + 4 * byte_of_weight(i) : i / 4 * 4 + 8 * byte_of_weight(i);
  }
  static KILN_INLINE constexpr int place_of_scale(int group) {
    return group < kScalesInSigns ? 32 * group + 28 : kScalesAt + (group - kScalesInSigns) * ScaleBits;
  }

  template <class F>
  static KILN_INLINE Scale scale(const Header<F>& header, int quarter, int group) {
    const int at = place_of_scale(group);
    return F::scale_of(header.shared, quarter, group, header.own.words[at / 32] >> (at % 32) & ((1U << ScaleBits) - 1),
                       F::kUnit);
  }

  static constexpr int kIndexShift = 0;      // entry() takes an index that is shifted up by this
  static constexpr bool kOddLevels = false;  // which makes a sign cheaper to apply

  // What a format with other scales replaces.
  template <class Shared>
  static KILN_INLINE Scale scale_of(const Shared& shared, int /*quarter*/, int /*group*/, u32 bits, float unit) {
    return {shared.half(0) * unit * static_cast<float>(2 * bits + 1), 0};
  }
  static KILN_INLINE u32 high_index_bit(u32 /*n*/) { return 0; }
  static KILN_INLINE u32 scale_bit(u32 /*group*/) { return 0; }
};

// Calls visit(bit of the file's block, bit of the repacked piece, width) for each field of the block's piece-th piece.
// No field is wider than 8 bits.
template <class F, class Visit>
KILN_INLINE void for_each_field(u32 piece, const Visit& visit) {
  constexpr u32 kIndices = F::kPiece / F::kEntry, kOctets = F::kPiece / 8, kGroups = F::kPiece / F::kGroup;
  if constexpr (F::kIndexBits > 0) {
    KILN_UNROLL
    for (u32 n = 0; n < kIndices; n++) {
      const u32 at = F::kIndicesAt + n * F::kIndexBits;
      visit(F::index_bit(piece * kIndices + n), at, 8);
      if constexpr (F::kIndexBits > 8) visit(F::high_index_bit(piece * kIndices + n), at + 8, F::kIndexBits - 8);
    }
  }
  KILN_UNROLL
  for (u32 octet = 0; octet < kOctets; octet++) {
    const u32 first = F::sign_bit(piece * kOctets + octet);
    if constexpr (F::kHasSignWords) {
      KILN_UNROLL
      for (int i = 0; i < F::kSigns / 4; i++) visit(first + i, octet / 4 * 32 + octet % 4 + F::place_of_sign(i), 1);
    } else if (octet * F::kSigns % 4 == 0) {
      visit(first, F::kSignsAt + octet * F::kSigns / 4, 1);
    }
  }
  if constexpr (F::kScaleBits > 0) {
    KILN_UNROLL
    for (u32 group = 0; group < kGroups; group++)
      visit(F::scale_bit(piece * kGroups + group), F::place_of_scale(group), F::kScaleBits);
  }
}

template <class F>
class CodebookLevels {
 public:
  // Level + 128 of the w-th four weights of a repacked piece's plane-th sixteen. With `plane` known at compile time,
  // the piece stays in registers.
  static KILN_INLINE u32 of_piece(const Header<F>& piece, int plane, u32 w) {
    const u32 octet = 2 * plane + w / 2;
    u32 index = 0;
    if constexpr (F::kIndexBits > 0) {
      index = field(piece, F::kIndicesAt + plane * (16 / F::kEntry) * F::kIndexBits, 4 * w / F::kEntry * F::kIndexBits,
                    F::kIndexBits, F::kIndexShift);
    }
    if constexpr (F::kHasSignWords) {
      return of_entry(index, with_parity(piece.own.words[plane / 2]), octet % 4, w % 2);
    } else {
      return of_entry(index, field(piece, F::kSignsAt, octet * F::kSigns / 4, 1) * kEachNibble, 0, w % 2);
    }
  }

  // The same for one half of an octet of the file's block.
  static KILN_INLINE u32 of_block(const u8* block, u32 octet, u32 half) {
    u32 index = 0;
    if constexpr (F::kIndexBits > 0) {
      const u32 n = (8 * octet + 4 * half) / F::kEntry;
      index = bits_at(block, F::index_bit(n), 8);
      if constexpr (F::kIndexBits > 8) index |= bits_at(block, F::high_index_bit(n), F::kIndexBits - 8) << 8U;
    }
    const u32 bits = bits_at(block, F::sign_bit(octet), greater(F::kSigns / 4, 1));
    u32 signs = 0;
    KILN_UNROLL
    for (int i = 0; i < 8; i++) signs |= (bits >> (F::kHasSignWords ? i : 0) & 1U) << F::place_of_sign(i);
    return of_entry(index << F::kIndexShift, with_parity(signs), 0, half);
  }

 private:
  static constexpr u32 kEachNibble = 0x11111111;

  // The field at bit `known` + `further`, which ends in the word of `known` or in the next, shifted `up`.
  static KILN_INLINE u32 field(const Header<F>& piece, int known, u32 further, u32 width, u32 up = 0) {
    constexpr int kLastWord = (F::kOwn.bytes - 1) / 4;
    const u64 window = u64{piece.own.words[lesser(known / 32 + 1, kLastWord)]} << 32U | piece.own.words[known / 32];
    const u32 at = known % 32 + further;
    return static_cast<u32>(at >= up ? window >> (at - up) : window << (up - at)) & ((1U << width) - 1) << up;
  }

  // Completes the signs of four octets at once: the top nibble becomes the exclusive or of the other seven.
  static KILN_INLINE u32 with_parity(u32 signs) {
    if constexpr (F::kSigns != kSignsWithParity) return signs;
    u32 all = signs ^ signs << 16U;
    all ^= all << 8U;
    return select_bits(0xf0000000U, all ^ all << 4U ^ signs, signs);
  }

  static constexpr u32 biased_table(int first) {
    u32 bytes = 0;
    for (int i = 0; i < 4; i++) bytes |= static_cast<u32>(F::kZero + F::table(first + i)) << (8 * i);
    return bytes;
  }

  static KILN_INLINE u32 of_entry(u32 index, u32 signs, u32 octet, u32 half) {
    const u32 entry = F::entry(index);
    if constexpr (F::kEntry == 8) {
      constexpr u32 kPositive = biased_table(0), kNegative = biased_table(4);
      const u32 codes = select_bits(4 * kEachNibble, u64{signs} << 2U >> octet, entry);
      return permute_bytes(kPositive, kNegative, codes >> (16 * half));
    } else {
      constexpr u32 kSignOfEachByte = 0xba98, kEachByteFrom256 = 0x01010100;
      const u32 negative = permute_bytes(signs << (7 - 4 * half - octet), 0, kSignOfEachByte);
      if constexpr (F::kOddLevels) return entry ^ (negative & in_each_byte(0xfe));
      return select_bits(negative, kEachByteFrom256 - entry, entry);
    }
  }
};

// The octet of the file's block that holds weight i, decoded as far as biased levels.
template <class F>
struct Octet {
  u32 levels[2];
  Scale scale;

  static KILN_INLINE Octet of(const u8* block, u32 i) {
    constexpr int kSharedAt = F::kShared.at;
    const u32 bits = F::kScaleBits > 0 ? bits_at(block, F::scale_bit(i / F::kGroup), F::kScaleBits) : 0;
    return {{CodebookLevels<F>::of_block(block, i / 8, 0), CodebookLevels<F>::of_block(block, i / 8, 1)},
            F::scale_of(gather_bytes<F::kShared.bytes>(block + kSharedAt), i / F::kPiece, i % F::kPiece / F::kGroup,
                        bits, F::kUnit)};
  }

  KILN_INLINE void decode(float* values) const {
    KILN_UNROLL
    for (int i = 0; i < 8; i++) values[i] = decode_weight<F>(levels[i / 4] >> (8 * byte_of_weight(i)) & 0xffU, scale);
  }
};

}  // namespace kiln::gpu
