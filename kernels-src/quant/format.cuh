// What a format tells the kernels. A weight is scale * level + offset: its level follows from its code, and its scale
// and offset from the block's header.
#pragma once

#include "arch/bits.cuh"

namespace kiln::gpu {

enum class Coding {
  linear,  // level = code - kZero
  table,   // level = table(code): eight magnitudes of one sign, then eight of the other
  e2m1,    // a table whose levels are twice the 4-bit float
  f16,
  bf16,
  f32,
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

// A lane decodes a piece: kPiece consecutive weights of a row. Four pieces make a span.
//
// A format derives from this and adds
//   kLength, kBytes                 the weights and bytes of a block;
//   kLowBits, low_bit(i)            how many bits of weight i's code lie together, and at which bit of the block;
//   high_bit(i)                     the same for its kHighBits further bits;
//   scale(header, quarter, group)   for the group-th kGroup weights of the span's quarter-th piece.
struct FormatDefaults {
  static constexpr Coding kCoding = Coding::linear;
  static constexpr int kPiece = 64;
  static constexpr int kGroup = 32;
  static constexpr int kHighBits = 0;
  static constexpr int kZero = 0;  // a power of two, so that scale * kZero is exact
  static constexpr u32 kFlip = 0;  // code = stored bits ^ kFlip
  static constexpr bool kHasOffset = false;
  static constexpr Field kShared{0, 0};  // header bytes that every piece of a 256-weight block needs
  static constexpr Field kOwn{0, 0};     // those of one short block, or of the first piece of a long one

  static KILN_INLINE int high_bit(int /*i*/) { return 0; }
};

template <class F>
struct Header {
  static constexpr int kBlocks = F::kLength < F::kPiece ? F::kPiece / F::kLength : 1;
  static constexpr int kSharedBytes = F::kShared.bytes;
  static constexpr int kOwnBytes = kBlocks * F::kOwn.bytes;

  Bytes<kSharedBytes> shared;
  Bytes<kOwnBytes> own;
};

template <class F>
constexpr bool kIsFloat = F::kLowBits > 8;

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
  } else if constexpr (F::kCoding != Coding::linear) {
    return scale.scale * static_cast<float>(F::table(code));
  } else if constexpr (F::kHasOffset) {
    return scale.scale * static_cast<float>(code) + scale.offset;
  } else {
    return scale.scale * static_cast<float>(static_cast<int>(code) - F::kZero);
  }
}

}  // namespace kiln::gpu
