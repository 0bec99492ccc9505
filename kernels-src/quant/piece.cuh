// A piece of a repacked row in a lane's registers, and its decoding into bytes, halves and floats.
#pragma once

#include "arch/bits.cuh"
#include "arch/half.cuh"
#include "arch/warp.cuh"
#include "quant/strips.cuh"
#include "quant/table_levels.cuh"

namespace kiln::gpu {

// The offsets of a piece's parts, in a strip that lies at `strip`. With a codebook, `low` is the strip's own offset and
// `own` is the piece's number in it.
template <class F>
struct PiecePlace {
  int low, high, own, shared;

  static KILN_INLINE PiecePlace of(int strip, int position, int quarter) {
    using S = Strip<F>;
    if constexpr (kHasCodebook<F>) return {strip, 0, 4 * position + quarter, strip + S::shared_at(position)};
    return {strip + S::low_at(position, quarter), strip + S::high_at(position, quarter),
            strip + S::own_at(position, quarter), strip + S::shared_at(position)};
  }
  KILN_INLINE PiecePlace in_registers() const {
    return {kept(low), F::kHighBits == 1 ? kept(high) : 0, Header<F>::kOwnBytes > 0 ? kept(own) : 0,
            Header<F>::kSharedBytes > 0 ? kept(shared) : 0};
  }
};

// Four neighbouring weights are a vec4, with a byte of one word each. Sixteen are a plane: the same bits of each byte
// of a 16-byte unit. So the vec4 with the number 4 * plane + w lies in word w of that plane's unit.
template <class F>
struct Piece {
  using S = Strip<F>;
  static constexpr int kPlanes = F::kPiece / 16, kVec4s = F::kPiece / 4, kGroups = F::kPiece / F::kGroup;

  u32 low[S::kUnits][4];
  u32 high[4];
  Header<F> header;

  KILN_INLINE void load(const u8* base, const PiecePlace<F>& place) {
    if constexpr (kHasDigits<F>) return decode_codes(base, place);
    if constexpr (kHasCodebook<F>) return load_chunks(base, place);
    KILN_UNROLL
    for (int unit = 0; unit < S::kUnits; unit++) load_words<16>(low[unit], base + place.low + unit * S::kUnitStride);
    load_words<S::kHighBytes>(high, base + (F::kHighBits == 2 ? place.low + S::kHighAt : place.high));
    if constexpr (F::kHighBits == 1) high[2] = high[0] >> 4, high[3] = high[1] >> 4;
    load_header(base, place);
  }

  // For products whose scales are applied afterwards, so that a quad of lanes must share one group at a time: word q of
  // this piece becomes word `lane` of the k-tile's piece q. The header stays that of piece `lane`.
  KILN_INLINE void load_transposed(const u8* strip, int position, int lane, int quarters) {
    if constexpr (kHasCodebook<F>) return load_chunks(strip, PiecePlace<F>::of(0, position, lane));
    if constexpr (kHasDigits<F>) {
      decode_codes(strip, PiecePlace<F>::of(0, position, lane));
      KILN_UNROLL
      for (int unit = 0; unit < S::kUnits; unit++) transpose_in_quad(low[unit]);
      return;
    }
    KILN_UNROLL
    for (int q = 0; q < 4; q++) load_quarter(q, strip, position, lane, lesser(q, quarters - 1));
    load_header(strip, PiecePlace<F>::of(0, position, lesser(lane, quarters - 1)));
  }

  // One word of that.
  KILN_INLINE void load_quarter(int word, const u8* strip, int position, int lane, int quarter) {
    const u32* words = reinterpret_cast<const u32*>(strip + S::low_at(position, quarter)) + lane;
    KILN_UNROLL
    for (int unit = 0; unit < S::kUnits; unit++) low[unit][word] = words[unit * S::kUnitStride / 4];
    const u32* high_words = reinterpret_cast<const u32*>(strip + S::high_at(position, quarter));
    if constexpr (F::kHighBits > 0) high[word] = high_words[F::kHighBits == 1 ? lane % 2 : lane];
  }

  KILN_INLINE void load_header(const u8* base, const PiecePlace<F>& place) {
    if constexpr (kHasCodebook<F>) return load_chunks(base, place);
    load_words<Header<F>::kSharedBytes>(header.shared.words, base + place.shared);
    load_words<Header<F>::kOwnBytes>(header.own.words, base + place.own);
  }

  // For each quarter in turn: the levels of this lane's vec4 of each plane of that piece. Bit fields are taken from
  // word 0, and the others are as load_transposed() has left them.
  KILN_INLINE void next_transposed_levels(int quarter, int lane, u32 (&of_plane)[kPlanes]) {
    if constexpr (kHasCodebook<F>) {
      Header<F> theirs;
      KILN_UNROLL
      for (int i = 0; 4 * i < Header<F>::kOwnBytes; i++)
        theirs.own.words[i] = from_quad_lane(header.own.words[i], quarter);
      KILN_UNROLL
      for (int plane = 0; plane < kPlanes; plane++)
        of_plane[plane] = CodebookLevels<F>::of_piece(theirs, plane, lane) ^ in_each_byte(128);
      return;
    }
    if constexpr (F::kHighBits == 1) high[0] >>= lane / 2 * 4;
    KILN_UNROLL
    for (int plane = 0; plane < kPlanes; plane++) of_plane[plane] = levels(4 * plane);
    // Each word takes the place of the one before, so the caller's loop need not be unrolled.
    KILN_UNROLL
    for (int i = 0; i < 3 * S::kUnits && kHasDigits<F>; i++) low[i / 3][i % 3] = low[i / 3][i % 3 + 1];
  }

  // Level + kLevelBias of a vec4, as unsigned bytes.
  KILN_INLINE u32 biased_levels(int vec4) const {
    const int plane = vec4 / 4;
    if constexpr (kHasCodebook<F>) {
      return CodebookLevels<F>::of_piece(header, plane, vec4 % 4);
    } else if constexpr (F::kCoding != Coding::linear) {
      const u32 codes = word(vec4);
      return permute_bytes(TableLevels<F>::biased(codes, 0), TableLevels<F>::biased(codes, 1),
                           plane % 2 == 0 ? 0x6420 : 0x7531);
    } else if constexpr (F::kHighBits == 0) {
      return word(vec4) >> shift(plane) & in_each_byte((1U << F::kLowBits) - 1);
    } else {
      const int move = F::kLowBits - plane * F::kHighBits;
      const u32 top = move >= 0 ? high[vec4 % 4] << move : high[vec4 % 4] >> -move;
      return select_bits(in_each_byte((1U << F::kLowBits) - 1), word(vec4) >> shift(plane), top) &
             in_each_byte((1U << (F::kLowBits + F::kHighBits)) - 1);
    }
  }

  // The levels of a vec4, as signed bytes.
  KILN_INLINE u32 levels(int vec4) const {
    if constexpr (kLevelBias<F> == 0) return biased_levels(vec4);
    return (biased_levels(vec4) + in_each_byte(128 - kLevelBias<F>)) ^ in_each_byte(128);
  }

  KILN_INLINE float4 floats(int vec4, Scale scale) const {
    if constexpr (kIsFloat<F>) {
      const auto weight = [&](int i) {
        const int bit = (4 * vec4 + i) * F::kLowBits;
        return decode_weight<F>(low[bit / 128][bit / 32 % 4] >> bit % 32, scale);
      };
      return make_float4(weight(0), weight(1), weight(2), weight(3));
    } else {
      const u32 bytes = biased_levels(vec4);
      const auto weight = [&](int i) {  // a byte below the exponent of 2^23 is an exact float
        const float level =
            as_float(permute_bytes(bytes, as_bits(0x1p23F), 0x7440 + byte_of_weight(i))) - (0x1p23F + kLevelBias<F>);
        return F::kHasOffset ? fmaf(level, scale.scale, scale.offset) : level * scale.scale;
      };
      return make_float4(weight(0), weight(1), weight(2), weight(3));
    }
  }

  KILN_INLINE u32 word(int vec4) const { return low[vec4 / 4 * F::kLowBits / 8][vec4 % 4]; }
  static KILN_INLINE constexpr int shift(int plane) { return plane * F::kLowBits % 8; }

 private:
  template <int Size = 16>
  KILN_INLINE void load_chunks(const u8* base, const PiecePlace<F>& place) {
    constexpr int kAt = S::chunk_in_piece(Size);
    const u8* from = base + place.low + S::chunk_at(place.own, Size);
    u32* to = header.own.words + kAt / 4;
    if constexpr ((Header<F>::kOwnBytes & Size) != 0) {
      if constexpr (Size == 1) {
        *to = kAt % 4 == 0 ? *from : *to | u32{*from} << 16;
      } else {
        load_words<Size>(to, from);
      }
    }
    if constexpr (Size > 1) {
      load_chunks<Size / 2>(base, place);
    } else {
      load_words<Header<F>::kSharedBytes>(header.shared.words, base + place.shared);
    }
  }

  // Gives a format with digits the same words as one with bit fields, so all that follows is shared. Its blocks are
  // whole k-tiles, so lane 4g + t has piece t.
  KILN_INLINE void decode_codes(const u8* base, const PiecePlace<F>& place) {
    load_words<Header<F>::kSharedBytes>(header.shared.words, base + place.shared);
    KILN_UNROLL
    for (int plane = 0; plane < kPlanes; plane++) {
      const int index = threadIdx.x % 4 * kPlanes + plane;
      Bytes<16> unit;
      load_words<16>(unit.words, base + place.low + 16 * F::unit_of(index));
      const Codes codes = F::decode(unit, header.shared, index);
      KILN_UNROLL
      for (int w = 0; w < 4; w++) {
        u32& to = low[plane * F::kLowBits / 8][w];
        to = (shift(plane) > 0 ? to : 0) + (codes.words[w] << shift(plane));
      }
    }
  }

  // Word w of lane t becomes word t of lane w.
  static KILN_INLINE void transpose_in_quad(u32 (&words)[4]) {
    KILN_UNROLL
    for (int i = 0; i < 4; i++) {
      const int distance = 1 + i / 2;
      u32 &first = words[i % 2 * (3 - distance)], &second = words[i % 2 * (3 - distance) + distance];
      const bool upper = threadIdx.x & distance;
      const u32 traded = __shfl_xor_sync(0xffffffff, upper ? first : second, distance);
      first = upper ? traded : first, second = upper ? second : traded;
    }
  }

  template <int Count>
  static KILN_INLINE void load_words(u32* to, const u8* from) {
    if constexpr (Count == 16) {
      const uint4 v = *reinterpret_cast<const uint4*>(from);
      to[0] = v.x, to[1] = v.y, to[2] = v.z, to[3] = v.w;
    } else if constexpr (Count == 8) {
      const uint2 v = *reinterpret_cast<const uint2*>(from);
      to[0] = v.x, to[1] = v.y;
    } else if constexpr (Count == 4) {
      to[0] = *reinterpret_cast<const u32*>(from);
    } else if constexpr (Count == 2 && F::kLowBits == 8 && kHasBitFields<F>) {
      // As part of a word, since the assembler would spill the 16-bit register.
      const u32 odd = reinterpret_cast<u64>(from) & 2;
      to[0] = *reinterpret_cast<const u32*>(from - odd) >> 8 * odd;
    } else if constexpr (Count > 0) {
      const u16* halves = reinterpret_cast<const u16*>(from);
      KILN_UNROLL
      for (int i = 0; i < Count / 2; i += 2) to[i / 2] = halves[i] | (2 * i + 2 < Count ? u32{halves[i + 1]} << 16 : 0);
    }
  }
};

#if KILN_HAS_F16_MATH
// A piece's weights as f16, times gain * kHalfUnit. The gain is the power of two that fills f16's range with the
// matrix's largest scale.
template <class F>
struct HalfPiece {
  using P = Piece<F>;
  static constexpr bool kMaskInPlace = F::kCoding == Coding::linear && F::kHighBits == 0 && F::kLowBits < 8;

  u32 lines[P::kPlanes];  // scale and offset
  float gain;

  KILN_INLINE void prepare(const P& piece, int quarter, float matrix_gain) {
    gain = matrix_gain;
    KILN_UNROLL
    for (int plane = 0; plane < P::kPlanes && !kIsFloat<F>; plane++) {
      const Scale s = F::scale(piece.header, quarter, plane * 16 / F::kGroup);
      const float offset =
          F::kHasOffset ? s.offset * (gain * kHalfUnit<F>) : s.scale * (gain * kHalfUnit<F> * -kLevelBias<F>);
      lines[plane] = pack_halves(s.scale * gain, F::kCoding == Coding::e2m1 ? 0 : offset);
      if (kMaskInPlace && P::shift(plane) > 0) {
        constexpr u32 kOne = 0x3c00, kExponentStep = 0x400;
        lines[plane] = multiply_halves(lines[plane], kOne << 16 | (kOne - P::shift(plane) * kExponentStep));
      }
    }
  }

  // Weights 0 and 1 of a vec4, or 2 and 3.
  KILN_INLINE u32 pair(const P& piece, int vec4, int second) const {
    const int plane = vec4 / 4;
    if constexpr (F::kCoding == Coding::f16) {
      return piece.low[vec4 / 2][vec4 % 2 * 2 + second];
    } else if constexpr (F::kCoding == Coding::e4m3) {
      return e4m3_to_halves(piece.low[vec4 / 4][vec4 % 4], second);
    } else if constexpr (kIsFloat<F>) {
      const float4 v = piece.floats(vec4, {});
      return second ? pack_halves(v.z * gain, v.w * gain) : pack_halves(v.x * gain, v.y * gain);
    } else if constexpr (F::kCoding == Coding::e2m1) {
      const u32 w = piece.word(vec4);
      const u32 top_bytes =
          plane % 2 == 0 ? select_bits(0x80808080, w << 4, w << 1) : select_bits(0x80808080, w, w >> 3);
      constexpr u32 kSignsAndMagnitudes = 0x8e008e00;  // where an f16 has the bits of a four-bit float
      return scale_halves((second ? top_bytes : top_bytes << 8) & kSignsAndMagnitudes, lines[plane]);
    } else if constexpr (kMaskInPlace) {
      const u32 mask = 0x00010001 * ((1U << F::kLowBits) - 1) << P::shift(plane);
      return scale_and_shift_halves(piece.word(vec4) >> 8 * second & mask, lines[plane]);
    } else {
      return scale_and_shift_halves(permute_bytes(piece.biased_levels(vec4), 0, second ? 0x4341 : 0x4240),
                                    lines[plane]);
    }
  }
};

// A lane's two rows as operand A of mma.sync or wgmma. Step q multiplies vec4 q of each of the k-tile's pieces.
template <class F>
struct HalfTile {
  HalfPiece<F> rows[2];

  KILN_INLINE void prepare(const Piece<F> (&pieces)[2], const float (&gains)[2]) {
    KILN_UNROLL
    for (int h = 0; h < 2; h++) rows[h].prepare(pieces[h], threadIdx.x % 4, gains[h]);
  }
  KILN_INLINE void fragment(const Piece<F> (&pieces)[2], int step, u32 (&a)[4]) const {
    KILN_UNROLL
    for (int i = 0; i < 4; i++) a[i] = rows[i % 2].pair(pieces[i % 2], step, i / 2);
  }
};
#endif

}  // namespace kiln::gpu
