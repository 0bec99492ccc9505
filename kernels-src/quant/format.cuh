// What a format tells the kernels. A weight is scale * level + offset: its level follows from its code, and its scale
// and offset from the block's header.
#pragma once

#include "arch/e4m3.cuh"

namespace kiln::gpu {

enum class Coding {
  linear,    // level = code - kZero
  table,     // level = table(code): eight magnitudes of one sign, then eight of the other
  e2m1,      // a table whose levels are twice the 4-bit float
  codebook,  // level = code - 128, where the code is worked out from an entry and a sign (codebook.cuh)
  f16,
  bf16,
  f32,
  e4m3,
};

// Bytes of a block.
struct Field {
  int at;
  int bytes;
};

// A field's bytes, in registers.
template <int Count>
struct Bytes {
  u32 words[Count > 4 ? (Count + 3) / 4 : 1];

  [[nodiscard]] KILN_INLINE u32 byte(int index) const { return words[index / 4] >> (8 * (index % 4)) & 0xffU; }
  [[nodiscard]] KILN_INLINE float half(int index) const {
    return half_to_float(words[index / 2] >> (16 * (index % 2)));
  }
};

struct Scale {
  float scale;
  float offset;
};

// Within four weights, the bytes are in the order 0 2 1 3: masking alternate bytes then gives neighbouring halves.
KILN_INLINE constexpr int byte_of_weight(int i) { return i % 2 * 2 + i / 2 % 2; }

// What 16 weights decode to: a word for each four, with a code in each byte.
struct Codes {
  static constexpr int kWeights = 16;
  u32 words[4];
};

// A lane decodes a piece: kPiece consecutive weights of a row. Four pieces make a k-tile.
//
// A format derives from this and adds
//   kLength, kBytes                 the weights and bytes of a block;
//   kLowBits                        the bits of a code, apart from its kHighBits;
//   scale(header, quarter, group)   for the group-th kGroup weights of the k-tile's quarter-th piece;
// and, where its codes are bit fields,
//   low_bit(i), high_bit(i)         at which bits of the block the two parts of weight i's code lie;
// or else, as for digits in base 3, in blocks of 256 weights,
//   kBody                           the bytes that hold the codes, in units of 16;
//   unit_of(index)                  which unit the index-th 16 weights come from;
//   decode(unit, shared, index)     their Codes.
// A format with a codebook derives from Codebook instead.
struct FormatDefaults {
  static constexpr Coding kCoding = Coding::linear;
  static constexpr int kPiece = 64;
  static constexpr int kGroup = 32;
  static constexpr int kHighBits = 0;
  static constexpr int kZero = 0;  // a power of two, so that scale * kZero is exact
  static constexpr u32 kFlip = 0;  // code = stored bits ^ kFlip
  static constexpr bool kHasOffset = false;
  static constexpr int kLargestLevel = 128;  // in magnitude, of a table or a codebook
  static constexpr Field kShared{0, 0};      // header bytes that every piece of a 256-weight block needs
  static constexpr Field kOwn{0, 0};         // those of one short block, or of the first piece of a long one
  static constexpr Field kBody{0, 0};
  static constexpr int kFactorAt = 0;   // the byte of the block's f16 factor, which that of the offsets follows
  static constexpr int kIndexBits = 0;  // of a codebook's entries

  // What a block's threads copy into shared memory before they decode; see staged.cuh.
  static constexpr int kStagedBytes = 0;
  static KILN_INLINE void stage(int /*thread*/, int /*threads*/) {}

  static KILN_INLINE int high_bit(int /*i*/) { return 0; }
};

template <class F>
constexpr bool kIsFloat = F::kLength == 1;

template <class F>
constexpr bool kHasCodebook = F::kCoding == Coding::codebook;

template <class F>
constexpr int kCodebookBytes = F::kIndexBits > 0 ? 4 << F::kIndexBits : 0;

template <class F>
constexpr bool kHasDigits = F::kBody.bytes > 0;

template <class F>
constexpr bool kHasBitFields = !kHasCodebook<F> && !kHasDigits<F>;

// What is added to a level to make it an unsigned byte.
template <class F>
constexpr int kLevelBias = F::kCoding == Coding::linear ? F::kZero : 128;

// With a codebook, `own` is the whole repacked piece, and `shared` has the factors of all blocks of its k-tile.
template <class F>
struct Header {
  static constexpr int kBlocks = F::kLength < F::kPiece ? F::kPiece / F::kLength : 1;
  static constexpr int kSharedBytes = F::kShared.bytes * (kHasCodebook<F> ? 4 * F::kPiece / F::kLength : 1);
  static constexpr int kOwnBytes = kBlocks * F::kOwn.bytes;

  Bytes<kSharedBytes> shared;
  Bytes<kOwnBytes> own;
};

// Weights become f16 without a conversion: masked bits already are an f16, in which a level of 1 is worth this.
template <class F>
constexpr float kHalfUnit = kIsFloat<F> ? 1 : (F::kCoding == Coding::e2m1 ? 0x1p-15F : 0x1p-24F);

// In 16 bytes, the low nibbles are weights 0 to 15 and the high nibbles 16 to 31.
KILN_INLINE int split_nibble_bit(int first_byte, int i) { return 8 * (first_byte + i % 16) + 4 * (i / 16); }

template <class F>
KILN_INLINE float decode_weight(u32 code, Scale scale) {
  if constexpr (F::kCoding == Coding::f32) {
    return as_float(code);
  } else if constexpr (F::kCoding == Coding::bf16) {
    return as_float(code << 16U);
  } else if constexpr (F::kCoding == Coding::f16) {
    return half_to_float(code);
  } else if constexpr (F::kCoding == Coding::e4m3) {
    return e4m3_to_float(code);
  } else if constexpr (F::kCoding == Coding::table || F::kCoding == Coding::e2m1) {
    return scale.scale * static_cast<float>(F::table(code));
  } else if constexpr (F::kHasOffset) {
    return scale.scale * static_cast<float>(code) + scale.offset;
  } else {
    return scale.scale * static_cast<float>(static_cast<int>(code) - F::kZero);
  }
}

// The eight weights from the i-th of a block on, of a format with digits.
template <class F>
KILN_INLINE void decode_eight(const Codes& codes, const Bytes<F::kShared.bytes>& shared, int i, float* values) {
  const Scale scale = F::scale(Header<F>{shared, {}}, 0, 0);
  KILN_UNROLL
  for (int j = 0; j < 8; j++) {
    const u32 word = i % Codes::kWeights < 8 ? codes.words[j / 4] : codes.words[2 + j / 4];
    values[j] = decode_weight<F>(word >> (8 * byte_of_weight(j)) & 0xffU, scale);
  }
}

template <int Count>
KILN_INLINE Bytes<Count> gather_bytes(const u8* from) {
  Bytes<Count> result{};
  KILN_UNROLL
  for (int i = 0; i < Count; i++) result.words[i / 4] |= u32{from[i]} << (8 * (i % 4));
  return result;
}

// One block of such a format, wherever its two parts lie. It assumes no alignment.
template <class F>
struct CodedBlock {
  const u8* body;
  Bytes<F::kShared.bytes> shared;

  KILN_INLINE CodedBlock(const u8* its_body, const u8* its_header)
      : body(its_body), shared(gather_bytes<F::kShared.bytes>(its_header)) {}

  [[nodiscard]] KILN_INLINE Codes codes(int i) const {
    const int index = i / Codes::kWeights;
    return F::decode(gather_bytes<16>(body + i64{16} * F::unit_of(index)), shared, index);
  }
  [[nodiscard]] KILN_INLINE u32 code(int i) const {
    return codes(i).words[i / 4 % 4] >> (8 * byte_of_weight(i)) & 0xffU;
  }
  KILN_INLINE void decode_eight(int i, float* values) const { gpu::decode_eight<F>(codes(i), shared, i, values); }
  [[nodiscard]] KILN_INLINE Header<F> header() const { return {shared, {}}; }
};

}  // namespace kiln::gpu
