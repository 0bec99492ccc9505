// One token, as 16-bit fixed point, on the integer mma: a mask or two decode eight weights, where f16 takes nine
// instructions, and at one token that decides the speed.
//
// The eight columns of B keep the lanes' pieces apart. Columns 2t and 2t + 1 hold the high and the low bytes of x at
// lane t's values of k and zeros elsewhere, so their sums arrive in lane t, which has their scales. Without tensor
// cores, a lane makes the same sums with dp4a.
#pragma once

#include "arch/memory.cuh"
#include "matmul/math.cuh"

#if KILN_HAS_MMA_K8
#include "arch/mma.cuh"
#endif

namespace kiln::gpu {

KILN_INLINE u32 warp_max(u32 value) {
#if KILN_HAS_MMA_K16  // the instruction came with the same generation
  return __reduce_max_sync(kAllLanes, value);
#else
  return lane_max(value);
#endif
}

// One k-tile of x, in a warp's own shared memory. A piece is [high or low byte][plane][word], then each group's sum.
template <class F>
class FixedMath {
 public:
  using Format = F;
  static constexpr bool kInHalves = false;
  static constexpr int kPieceBytes = VectorLayout::piece_bytes(F::kPiece), kVec4sPerLane = F::kPiece / 32;

  struct Values {
    float4 vec4s[kVec4sPerLane];
  };

  // The lanes that hold none of x read `zeros`, in the banks that their neighbours leave.
  KILN_INLINE FixedMath(u32 image, u32 zeros) : piece_(kept(image + lane_quarter() * kPieceBytes)), image_(image) {
    const u32 holder = image + lane_row() / 2 * kPieceBytes;
    bytes_ = kept(lane_row() / 2 == lane_quarter() ? piece_ + lane_row() % 2 * F::kPiece
                                                   : zeros + (holder + F::kPiece / 2 - zeros) % 128);
  }

  static KILN_INLINE Values load(const Product& p, const float* x, int k_tile) {
    Values values;
    load_vec4s<4 * kWarpSize>(values.vec4s, p, x, k_tile, k_tile * Strip<F>::kKTile + 4 * lane_index());
    return values;
  }

  KILN_INLINE void put(const Values& values) {
    const u32 lane = kept(lane_index());  // or what follows from it would hold registers between the calls
    u32 peak = 0;
    KILN_UNROLL
    for (const float4& v : values.vec4s) peak = max(peak, peak_of(v));
    const Range<13> range(warp_max(peak));
    unit_ = range.unit;
    KILN_UNROLL
    for (int i = 0; i < kVec4sPerLane; i++)
      put_vec4(image_ + (lane + i * kWarpSize) / P::kVec4s * kPieceBytes, lane % P::kVec4s, values.vec4s[i],
               range.inverse);
    __syncwarp();
  }

  // The sums over this lane's pieces of its two rows.
  KILN_INLINE float2 multiply(const Piece<F> (&rows)[2]) const {
    const float4 vector = kInterleaved ? float4{} : in_shared<float4>(piece_ + kSumsAt);
    const float x_sums[4] = {vector.x, vector.y, vector.z, vector.w};
    float totals[2] = {};
    KILN_UNROLL
    for (int group = 0; group < P::kGroups; group++) {
      int dots[2][4] = {};
      KILN_UNROLL
      for (int plane = group * kGroupPlanes; plane < (group + 1) * kGroupPlanes; plane++) {
        multiply_plane(dots, rows, plane, XPlane(*this, plane));
      }
      KILN_UNROLL
      for (int h = 0; h < 2; h++) {
        const Scale scale = F::scale(rows[h].header, lane_quarter(), group);
        const float dot = combine(256 * dots[0][2 * h] + dots[0][2 * h + 1], 256 * dots[1][2 * h] + dots[1][2 * h + 1],
                                  group, x_sums[group]);
        totals[h] = fmaf(dot, scale.scale, totals[h]);
        if constexpr (F::kHasOffset) totals[h] = fmaf(x_sums[group], scale.offset, totals[h]);
      }
    }
    return make_float2(totals[0], totals[1]);
  }

  KILN_INLINE float unit() const { return unit_; }

 private:
  using P = Piece<F>;
  static constexpr int kGroupPlanes = F::kGroup / 16, kSumsAt = 2 * F::kPiece;

  // A permute looks a table up for neighbouring nibbles, which are the same weight of two planes. x follows suit.
  static constexpr bool kInterleaved = F::kCoding != Coding::linear && !kHasCodebook<F> && F::kGroup == 32;

  // Such a plane is masked where it lies, and its sums are too large by its shift.
  static constexpr bool kMaskInPlace = F::kCoding == Coding::linear && F::kHighBits == 0;
  static KILN_INLINE constexpr int excess(int plane) { return kMaskInPlace ? P::shift(plane) : 0; }

  // Sixteen columns of each piece of x. A step multiplies eight of them.
  struct XPlane {
#if KILN_HAS_MMA_K8
    uint4 bytes;

    KILN_INLINE XPlane(const FixedMath& math, int plane) : bytes(in_shared<uint4>(math.bytes_ + 16 * plane)) {}
    KILN_INLINE void multiply(int (&dots)[4], const u32 (&a)[4], int step) const {
      mma_uint8(dots, a, step ? bytes.z : bytes.x, step ? bytes.w : bytes.y);
    }
#else
    uint4 high, low;

    KILN_INLINE XPlane(const FixedMath& math, int plane)
        : high(in_shared<uint4>(math.piece_ + 16 * plane)),
          low(in_shared<uint4>(math.piece_ + F::kPiece + 16 * plane)) {}
    KILN_INLINE void multiply(int (&dots)[4], const u32 (&a)[4], int step) const {
      KILN_UNROLL
      for (int i = 0; i < 4; i++) {
        const uint4& x = i % 2 ? low : high;
        dots[i] = dot_unsigned_bytes(a[i / 2], step ? x.z : x.x, dots[i]);
        dots[i] = dot_unsigned_bytes(a[2 + i / 2], step ? x.w : x.y, dots[i]);
      }
    }
#endif
  };

  static KILN_INLINE void put_vec4(u32 piece, int vec4, float4 v, float inverse) {
    // Added to 3 * 2^22, a value is rounded into the low bits. The 128 makes the low byte a signed one.
    const auto fixed = [&](float value) { return as_bits(fmaf(value, inverse, 0x1.8p23F + 128)); };
    const u32 even = permute_bytes(fixed(v.x), fixed(v.z), 0x5140), odd = permute_bytes(fixed(v.y), fixed(v.w), 0x5140);
    const u32 high = permute_bytes(even, odd, 0x7632), low = permute_bytes(even, odd, 0x5410) ^ in_each_byte(128);
    if constexpr (kInterleaved) {
      const bool second = vec4 & 4;
      const u32 other = __shfl_xor_sync(kAllLanes, second ? high : low, 4);
      const u32 first_plane = second ? other : high, second_plane = second ? low : other;
      in_shared<uint2>(piece + second * F::kPiece + vec4 / 8 * 32 + vec4 % 4 * 8) = make_uint2(
          permute_bytes(first_plane, second_plane, 0x5140), permute_bytes(first_plane, second_plane, 0x7362));
    } else {
      in_shared<u32>(piece + 4 * vec4) = high;
      in_shared<u32>(piece + F::kPiece + 4 * vec4) = low;
      const int sum =
          lane_sum<F::kGroup / 4>(dot_bytes(low, in_each_byte(1), 256 * dot_bytes(high, in_each_byte(1), 0)));
      if (vec4 % (F::kGroup / 4) == 0) in_shared<float>(piece + kSumsAt + vec4 * 16 / F::kGroup) = sum;
    }
  }

  // Into dots[0] and dots[1]: a table's two halves, or else planes that differ in their excess.
  static KILN_INLINE void multiply_plane(int (&dots)[2][4], const P (&rows)[2], int plane, const XPlane& x) {
    KILN_UNROLL
    for (int step = 0; step < 2; step++) {
      u32 a[2][4];
      KILN_UNROLL
      for (int i = 0; i < 4; i++) {
        const P& row = rows[i % 2];
        if constexpr (kInterleaved) {
          const u32 nibbles = row.low[plane / 2][plane % 2 * 2 + step];
          a[0][i] = TableLevels<F>::template of_half<0>(nibbles, i / 2),
          a[1][i] = TableLevels<F>::template of_half<1>(nibbles, i / 2);
        } else if constexpr (kMaskInPlace) {
          a[0][i] = row.word(4 * plane + 2 * step + i / 2) & in_each_byte((1U << F::kLowBits) - 1) << P::shift(plane);
        } else {
          a[0][i] = row.biased_levels(4 * plane + 2 * step + i / 2);
        }
      }
      x.multiply(dots[excess(plane) != excess(plane - plane % kGroupPlanes)], a[0], step);
      if constexpr (kInterleaved) x.multiply(dots[1], a[1], step);
    }
  }

  // The sum of level times x.
  static KILN_INLINE float combine(int first, int second, int group, float x_sum) {
    if constexpr (kInterleaved) {
      return static_cast<float>(F::table(7) > 0 ? first - second : second - first);
    } else {
      const int plane = group * kGroupPlanes;
      const float biased = static_cast<float>((first >> excess(plane)) + (second >> excess(plane + 1)));
      return kLevelBias<F> == 0 ? biased : fmaf(x_sum, -kLevelBias<F>, biased);
    }
  }

  u32 piece_, image_, bytes_;
  float unit_ = 0;
};

}  // namespace kiln::gpu
