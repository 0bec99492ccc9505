// The forms that x takes on its way to a product.
//
// A thread converts an item: the same vec4 of each of a k-tile's four pieces. Neighbouring lanes hold neighbouring
// vec4s and all call put(), those with nothing to store too.
#pragma once

#include "arch/half.cuh"
#include "arch/memory.cuh"
#include "arch/warp.cuh"
#include "matmul/arguments.cuh"
#include "matmul/layouts.cuh"

namespace kiln::gpu {

// Four values of a row, with zeros past its end.
KILN_INLINE float4 load_vec4(const float* row, int column, int columns) {
  const auto value = [&](int i) { return column + i < columns ? row[column + i] : 0; };
  return make_float4(value(0), value(1), value(2), value(3));
}

// Vec4s that lie Stride columns apart in one k-tile.
template <int Stride, int Count>
KILN_INLINE void load_vec4s(float4 (&vec4s)[Count], const Product& p, const float* row, int k_tile, int first) {
  if (k_tile < p.whole_k_tiles) {
    KILN_UNROLL
    for (int i = 0; i < Count; i++) vec4s[i] = *reinterpret_cast<const float4*>(row + first + i * Stride);
  } else {
    KILN_UNROLL
    for (int i = 0; i < Count; i++) vec4s[i] = load_vec4(row, first + i * Stride, p.columns);
  }
}

// As bits, which order as the values do and keep a NaN on top.
KILN_INLINE u32 peak_of(float4 v) {
  return as_bits(larger_magnitude(larger_magnitude(v.x, v.y), larger_magnitude(v.z, v.w)));
}

KILN_INLINE float squares_of(float4 v) { return v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w; }

KILN_INLINE float weigh_vec4(float4& v, float4 w) {
  const float squares = squares_of(v);
  v = make_float4(v.x * w.x, v.y * w.y, v.z * w.z, v.w * w.w);
  return squares;
}

// A norm's weight goes on x, and its division on the sums, so nothing waits for the whole row.
KILN_INLINE float norm_factor(const Product& p, float squares) {
  return rsqrtf(__fdividef(squares, p.columns) + p.norm.epsilon);
}

// The last token's weights have pushed these columns of the norm's out of the L2 cache.
KILN_INLINE void prefetch_norm(const Product& p, int first_column, int end_column, int thread, int threads) {
#if KILN_PDL
  constexpr int kLineColumns = kCacheLine / sizeof(float);
  if (!p.norm.weight) return;
#pragma unroll 1
  for (int column = first_column + thread * kLineColumns; column < min(end_column, p.columns);
       column += threads * kLineColumns)
    prefetch_line(p.norm.weight + column);
#endif
}

// One token's k-tile in an image.
struct Destination {
  u8* bytes;
  bool valid;
  int position;
};

struct Item {
  float4 vec4s[4];

  template <int Piece>
  KILN_INLINE void load(const Product& p, const float* row, int k_tile, int vec4) {
    load_vec4s<Piece>(vec4s, p, row, k_tile, k_tile * 4 * Piece + 4 * vec4);
  }
  KILN_INLINE u32 peak() const {
    return max(max(peak_of(vec4s[0]), peak_of(vec4s[1])), max(peak_of(vec4s[2]), peak_of(vec4s[3])));
  }
  KILN_INLINE float squares() const {
    return (squares_of(vec4s[0]) + squares_of(vec4s[1])) + (squares_of(vec4s[2]) + squares_of(vec4s[3]));
  }
  // Applies a norm's weights, and gives the sum of the squares before that.
  KILN_INLINE float weigh(const Item& weights) {
    float squares = 0;
    KILN_UNROLL
    for (int i = 0; i < 4; i++) squares += weigh_vec4(vec4s[i], weights.vec4s[i]);
    return squares;
  }
  KILN_INLINE void scale(float factor) {
    KILN_UNROLL
    for (float4& v : vec4s) v = make_float4(v.x * factor, v.y * factor, v.z * factor, v.w * factor);
  }
};

// The power of two that brings a peak to 2^Top, so that no f32 overflows or vanishes as f16. The unit of values that
// are not all finite is NaN.
template <int Top>
struct Range {
  float unit, inverse;

  KILN_INLINE explicit Range(u32 peak) {
    const int exponent = min(max(int(peak >> 23) - Top, 1), 253);
    unit = peak < 0x7f800000 ? as_float(exponent << 23) : as_float(0x7fffffff);
    inverse = as_float((254 - exponent) << 23);
  }
};

// The encodings of layouts.cuh, whose image is [k-tile][position].
template <Encoding Kind, int Piece>
struct PieceEncoding {
  static constexpr int kPiece = Piece, kTop = Kind == Encoding::halves ? 14 : 0;
  static constexpr int kTokenBytes = activation_bytes(Kind, Piece), kPieceBytes = kTokenBytes / 4;
  static constexpr int kScalesAt = kPieceBytes - 16;

  static KILN_INLINE i64 offset(int k_tile, int position, int positions) {
    return (i64{k_tile} * positions + position) * kTokenBytes;
  }
  template <class T>
  static KILN_INLINE T& at(u8* token, int quarter, int byte) {
    return *reinterpret_cast<T*>(token + quarter * kPieceBytes + byte);
  }
  template <class T>
  static KILN_INLINE T at(const u8* token, int quarter, int byte) {
    return *reinterpret_cast<const T*>(token + quarter * kPieceBytes + byte);
  }
};

template <int Piece>
struct Floats : PieceEncoding<Encoding::floats, Piece> {
  static KILN_INLINE void put(const Destination& to, int vec4, const Item& item) {
    KILN_UNROLL
    for (int q = 0; q < 4 && to.valid; q++) Floats::template at<float4>(to.bytes, q, 16 * vec4) = item.vec4s[q];
  }
};

KILN_INLINE uint2 pack_vec4(float4 v) { return make_uint2(pack_halves(v.x, v.y), pack_halves(v.z, v.w)); }

template <int Piece>
struct Halves : PieceEncoding<Encoding::halves, Piece> {
  static KILN_INLINE void put(const Destination& to, int vec4, const Item& item) {
    KILN_UNROLL
    for (int q = 0; q < 4 && to.valid; q++)
      Halves::template at<uint2>(to.bytes, q, 8 * vec4) = pack_vec4(item.vec4s[q]);
  }
};

// The same, for lanes that read one piece of four tokens at once: two of those have their 16-byte units swapped in
// pairs, which puts them in other banks.
template <int Piece>
struct TwistedHalves : PieceEncoding<Encoding::halves, Piece> {
  static KILN_INLINE int byte_of(int vec4, int position) { return 8 * (vec4 ^ (position & 2)); }

  static KILN_INLINE void put(const Destination& to, int vec4, const Item& item) {
    KILN_UNROLL
    for (int q = 0; q < 4 && to.valid; q++)
      TwistedHalves::template at<uint2>(to.bytes, q, byte_of(vec4, to.position)) = pack_vec4(item.vec4s[q]);
  }
};

// A piece is [word][plane], like the weights' bytes. Each block of 32 values has a scale and a sum.
template <int Piece>
struct SignedBytes : PieceEncoding<Encoding::bytes, Piece> {
  static constexpr int kPlanes = Piece / 16;

  struct alignas(Piece / 8) OfBlocks {
    float at[Piece / 32];
  };
  struct alignas(Piece / 4) Blocks {
    OfBlocks scales, sums;
  };
  static constexpr int kSumsAt = SignedBytes::kScalesAt + sizeof(OfBlocks);

  // The piece that another's scales follow. A quad of lanes reads those of four pairs of tokens at once, from other
  // banks.
  static KILN_INLINE int scales_quarter(int quarter, int position) { return (quarter + position / 2) & 3; }

  static KILN_INLINE void put(const Destination& to, int vec4, const Item& item) {
    KILN_UNROLL
    for (int q = 0; q < 4; q++) {
      const float4 v = item.vec4s[q];
      const float peak = as_float(max(lane_max<8>(peak_of(v)), as_bits(1e-35F)));
      const float scale = peak * (1.F / 127), inverse = __frcp_rn(scale);
      const int a = __float2int_rn(v.x * inverse), b = __float2int_rn(v.y * inverse);
      const int c = __float2int_rn(v.z * inverse), d = __float2int_rn(v.w * inverse);
      const float sum = scale * lane_sum<8>(a + b + c + d);
      if (!to.valid) continue;
      SignedBytes::template at<u32>(to.bytes, q, 4 * (vec4 % 4 * kPlanes + vec4 / 4)) =
          __byte_perm(__byte_perm(a, c, 0x40), __byte_perm(b, d, 0x40), 0x5410);
      Blocks& blocks =
          SignedBytes::template at<Blocks>(to.bytes, scales_quarter(q, to.position), SignedBytes::kScalesAt);
      if (vec4 % 8 == 0) blocks.scales.at[vec4 / 8] = scale, blocks.sums.at[vec4 / 8] = sum;
    }
  }
};

// MXFP4 blocks: a piece is [word][block], with the weights' order of nibbles, then the two e8m0 scales.
template <int Piece>
struct Nibbles : PieceEncoding<Encoding::nibbles, Piece> {
  static KILN_INLINE u32 nearest_code(float value) {
    const float a = fabsf(value);
    const u32 magnitude = a < 2 ? __float2int_rn(2 * a) : (a < 4 ? 2 + __float2int_rn(a) : (a <= 5 ? 6 : 7));
    return magnitude | (value < 0 ? 8 : 0);
  }

  static KILN_INLINE void put(const Destination& to, int vec4, const Item& item) {
    KILN_UNROLL
    for (int q = 0; q < 4; q++) {
      const float4 v = item.vec4s[q];
      // The least power of two that leaves the peak under 7, of which 6 is the nearest level.
      const u32 exponent = min((as_bits(as_float(lane_max<8>(peak_of(v))) * (1.F / 7)) >> 23) + 1, 253U);
      const float inverse = as_float((254 - exponent) << 23);
      const u32 codes = nearest_code(v.x * inverse) | nearest_code(v.z * inverse) << 8 |
                        nearest_code(v.y * inverse) << 16 | nearest_code(v.w * inverse) << 24;
      const u32 word = codes | __shfl_down_sync(kAllLanes, codes, 4) << 4;
      if (to.valid && vec4 % 8 < 4) Nibbles::template at<u32>(to.bytes, q, 4 * (vec4 % 4 * 2 + vec4 / 8)) = word;
      if (to.valid && vec4 % 8 == 0) Nibbles::template at<u8>(to.bytes, q, Nibbles::kScalesAt + vec4 / 8) = exponent;
    }
  }
};

}  // namespace kiln::gpu
