// The weights' own levels by 8-bit activations, on mma.sync. Scales are applied in f32 after each group, and those
// two fused multiply-adds for each sum are what bounds the speed.
#pragma once

#include "arch/mma.cuh"
#include "matmul/math.cuh"

namespace kiln::gpu {

template <class F, int Tiles, int Tokens>
struct Int8Math : FragmentSums<F, Tiles, Tokens> {
  using Activations = SignedBytes<F::kPiece>;
  using Reader = QuarterReader<F, Tiles>;
  static constexpr int kColumns = Tokens / 8, kRows = 2 * Tiles, kPlanes = Piece<F>::kPlanes,
                       kGroups = Piece<F>::kGroups;
  static constexpr int kBlocks = kPlanes / 2, kBlockGroups = kGroups / kBlocks;  // x has a scale for each block

  // An integer sum that starts at the bits of this float is that float plus the sum, which spares a conversion.
  static constexpr float kMagic = 0x1.8p23F;
  static constexpr int kMagicBits = 0x4b400000;

  KILN_INLINE void add(Reader& reader, const float (&)[2], const u8* x, int /*tokens*/) {
    Scale own[kRows][kGroups];
    KILN_UNROLL
    for (int i = 0; i < kRows * kGroups; i++)
      own[i / kGroups][i % kGroups] = reader.own_scale(i / kGroups, i % kGroups);
    if constexpr (kOffsetsByMma) add_offsets(own, x);
#pragma unroll 1
    for (int quarter = 0; quarter < 4; quarter++) {
      Quarter weights;
      KILN_UNROLL
      for (int i = 0; i < kRows * kGroups; i++) {
        const int row = i / kGroups, group = i % kGroups;
        const Scale scale =
            weights.scales[row][group] = {from_quad_lane(own[row][group].scale, quarter),
                                          kOffsetsByFma ? from_quad_lane(own[row][group].offset, quarter) : 0};
        float& start = weights.starts[row][group / kBlockGroups];
        start = group % kBlockGroups == 0 ? -kMagic * scale.scale : fmaf(-kMagic, scale.scale, start);
      }
      reader.next_levels(quarter, weights.levels);
      KILN_UNROLL
      for (int n = 0; n < kColumns; n++) add_quarter(n, weights, x + 8 * n * Activations::kTokenBytes, quarter);
    }
  }

 private:
  struct Quarter {
    u32 levels[kRows][kPlanes];
    Scale scales[kRows][kGroups];
    // What takes kMagic out of a block's scaled sums again. It is exact for one group whose scale has few bits, and
    // otherwise off by less than one unit of an integer sum.
    float starts[kRows][kBlocks];
  };
  struct alignas(4 * kPlanes) Words {
    u32 of_plane[kPlanes];
  };
  using OfBlocks = typename Activations::OfBlocks;

// A k-tile's offsets by its blocks' sums of x are a small product of their own, and a lane has just its part of each.
#if KILN_HAS_MMA_K16
  static constexpr bool kOffsetsByMma = F::kHasOffset && F::kGroup == 32;
#else
  static constexpr bool kOffsetsByMma = false;
#endif
  static constexpr bool kOffsetsByFma = F::kHasOffset && !kOffsetsByMma;

  KILN_INLINE void add_offsets(const Scale (&own)[kRows][kGroups], const u8* x) {
#if KILN_HAS_MMA_K16
    u32 a[Tiles][4] = {};
    KILN_UNROLL
    for (int i = 0; i < kRows * kGroups; i++) {
      const int row = i / kGroups, group = i % kGroups;
      a[row / 2][2 * group + row % 2] = to_tf32(own[row][group].offset);
    }
    KILN_UNROLL
    for (int n = 0; n < kColumns; n++) {
      const auto of_x = Activations::template at<OfBlocks>(x + (8 * n + lane_row()) * Activations::kTokenBytes,
                                                           Activations::scales_quarter(lane_quarter(), lane_row()),
                                                           Activations::kSumsAt);
      const u32 b0 = finite_to_tf32(of_x.at[0]), b1 = kGroups > 1 ? finite_to_tf32(of_x.at[kGroups - 1]) : 0;
      KILN_UNROLL
      for (int r = 0; r < Tiles; r++) mma_tf32(this->sums[r][n], a[r], b0, b1);
    }
#endif
  }

  KILN_INLINE void add_quarter(int n, const Quarter& weights, const u8* x, int quarter) {
    const Words b = Activations::template at<Words>(x + lane_row() * Activations::kTokenBytes, quarter,
                                                    sizeof(Words) * lane_quarter());
    typename Activations::Blocks tokens[2];
    KILN_UNROLL
    for (int e = 0; e < 2; e++) {
      const u8* token = x + (2 * lane_quarter() + e) * Activations::kTokenBytes;
      const int place = Activations::scales_quarter(quarter, 2 * lane_quarter());
      if constexpr (kOffsetsByFma && F::kGroup == 32) {
        tokens[e] = Activations::template at<typename Activations::Blocks>(token, place, Activations::kScalesAt);
      } else {
        tokens[e].scales = Activations::template at<OfBlocks>(token, place, Activations::kScalesAt);
      }
    }
    KILN_UNROLL
    for (int block = 0; block < kBlocks; block++) {
      float x_sums[kBlockGroups][2];
      KILN_UNROLL
      for (int g = 0; g < kBlockGroups && kOffsetsByFma; g++) {
        int total[4] = {kMagicBits, kMagicBits, kMagicBits, kMagicBits};
        if constexpr (F::kGroup == 16) mma_int8(total, in_each_byte(1), in_each_byte(1), b.of_plane[2 * block + g]);
        KILN_UNROLL
        for (int e = 0; e < 2; e++)
          x_sums[g][e] =
              F::kGroup == 16 ? (as_float(total[e]) - kMagic) * tokens[e].scales.at[block] : tokens[e].sums.at[block];
      }
      KILN_UNROLL
      for (int r = 0; r < Tiles; r++) {
        int dots[kBlockGroups][4];
        KILN_UNROLL
        for (int g = 0; g < kBlockGroups; g++)
          multiply(dots[g], weights.levels[2 * r], weights.levels[2 * r + 1], b, 2 * block + g);
        KILN_UNROLL
        for (int i = 0; i < 4; i++) {
          const int row = 2 * r + i / 2;
          float &sum = this->sums[r][n][i], scaled = weights.starts[row][block];
          KILN_UNROLL
          for (int g = 0; g < kBlockGroups; g++) {
            const Scale scale = weights.scales[row][kBlockGroups * block + g];
            scaled = fmaf(as_float(dots[g][i]), scale.scale, scaled);
            if constexpr (kOffsetsByFma) sum = fmaf(x_sums[g][i % 2], scale.offset, sum);
          }
          sum = fmaf(scaled, tokens[i % 2].scales.at[block], sum);
        }
      }
    }
  }

  // The group that starts at this plane.
  static KILN_INLINE void multiply(int (&dot)[4], const u32 (&top)[kPlanes], const u32 (&bottom)[kPlanes],
                                   const Words& b, int plane) {
    dot[0] = dot[1] = dot[2] = dot[3] = kMagicBits;
    if constexpr (F::kGroup == 16) {
      mma_int8(dot, top[plane], bottom[plane], b.of_plane[plane]);
    } else {
      const u32 a[4] = {top[plane], bottom[plane], top[plane + 1], bottom[plane + 1]};
      mma_int8(dot, a, b.of_plane[plane], b.of_plane[plane + 1]);
    }
  }
};

}  // namespace kiln::gpu
