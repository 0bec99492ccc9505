// The weights' own levels by 8-bit activations, on mma.sync. Scales are applied in f32 after each group.
#pragma once

#include "arch/mma.cuh"
#include "matmul/math.cuh"

namespace kiln::gpu {

template <class F, int Tiles, int Tokens>
struct Int8Math : FragmentSums<F, Tiles, Tokens> {
  using Activations = SignedBytes<F::kPiece>;
  static constexpr bool kTransposed = true;
  static constexpr int kColumns = Tokens / 8, kPlanes = Piece<F>::kPlanes, kGroups = Piece<F>::kGroups;

  // An integer sum that starts at the bits of this float is that float plus the sum, which spares a conversion.
  static constexpr float kMagic = 0x1.8p23F;
  static constexpr int kMagicBits = 0x4b400000;

  KILN_INLINE void add(Piece<F> (&pieces)[Tiles][2], const float (&)[2], const u8* x, int /*tokens*/) {
    Scale own[2 * Tiles][kGroups];
    KILN_UNROLL
    for (int i = 0; i < 2 * Tiles * kGroups; i++) {
      const int row = i / kGroups;
      own[row][i % kGroups] = F::scale(pieces[row / 2][row % 2].header, lane_quarter(), i % kGroups);
    }
    if constexpr (kOffsetsByMma) add_offsets(own, x);
#pragma unroll 1
    for (int quarter = 0; quarter < 4; quarter++) {
      u32 levels[2 * Tiles][kPlanes];
      Scale scales[2 * Tiles][kGroups];
      KILN_UNROLL
      for (int row = 0; row < 2 * Tiles; row++) {
        pieces[row / 2][row % 2].next_transposed_levels(quarter, levels[row]);
        KILN_UNROLL
        for (int group = 0; group < kGroups; group++) {
          scales[row][group] = {from_quad_lane(own[row][group].scale, quarter),
                                kOffsetsByFma ? from_quad_lane(own[row][group].offset, quarter) : 0};
        }
      }
      KILN_UNROLL
      for (int n = 0; n < kColumns; n++) add_piece(n, levels, scales, x + 8 * n * Activations::kTokenBytes, quarter);
    }
  }

 private:
  struct alignas(4 * kPlanes) Words {
    u32 of_plane[kPlanes];
  };
  struct alignas(4 * kPlanes) BlockScales {
    float2 of_block[kPlanes / 2];
  };

// A k-tile's offsets by its blocks' sums of x are a small product of their own, and a lane has just its part of each.
#if KILN_HAS_MMA_K16
  static constexpr bool kOffsetsByMma = F::kHasOffset && F::kGroup == 32;
#else
  static constexpr bool kOffsetsByMma = false;
#endif
  static constexpr bool kOffsetsByFma = F::kHasOffset && !kOffsetsByMma;

  KILN_INLINE void add_offsets(const Scale (&own)[2 * Tiles][kGroups], const u8* x) {
#if KILN_HAS_MMA_K16
    u32 a[Tiles][4] = {};
    KILN_UNROLL
    for (int i = 0; i < 2 * Tiles * kGroups; i++) {
      const int row = i / kGroups, group = i % kGroups;
      a[row / 2][2 * group + row % 2] = to_tf32(own[row][group].offset);
    }
    KILN_UNROLL
    for (int n = 0; n < kColumns; n++) {
      const auto of_x = Activations::template at<BlockScales>(x + (8 * n + lane_row()) * Activations::kTokenBytes,
                                                              Activations::scales_quarter(lane_quarter(), lane_row()),
                                                              Activations::kScalesAt);
      const u32 b0 = to_tf32(of_x.of_block[0].y), b1 = kGroups > 1 ? to_tf32(of_x.of_block[kGroups - 1].y) : 0;
      KILN_UNROLL
      for (int r = 0; r < Tiles; r++) mma_tf32(this->sums[r][n], a[r], b0, b1);
    }
#endif
  }

  KILN_INLINE void add_piece(int n, const u32 (&levels)[2 * Tiles][kPlanes], const Scale (&scales)[2 * Tiles][kGroups],
                             const u8* x, int quarter) {
    const Words b = Activations::template at<Words>(x + lane_row() * Activations::kTokenBytes, quarter,
                                                    sizeof(Words) * lane_quarter());
    BlockScales tokens[2];
    KILN_UNROLL
    for (int e = 0; e < 2; e++) {
      tokens[e] = Activations::template at<BlockScales>(x + (2 * lane_quarter() + e) * Activations::kTokenBytes,
                                                        Activations::scales_quarter(quarter, 2 * lane_quarter()),
                                                        Activations::kScalesAt);
    }
    KILN_UNROLL
    for (int group = 0; group < kGroups; group++) {
      const int plane = group * F::kGroup / 16;
      float2 of_x[2] = {tokens[0].of_block[plane / 2], tokens[1].of_block[plane / 2]};  // scale and sum
      if constexpr (F::kHasOffset && F::kGroup == 16) {
        int total[4] = {kMagicBits, kMagicBits, kMagicBits, kMagicBits};
        mma_int8(total, in_each_byte(1), in_each_byte(1), b.of_plane[plane]);
        KILN_UNROLL
        for (int e = 0; e < 2; e++) of_x[e].y = scaled(total[e], of_x[e].x);
      }
      KILN_UNROLL
      for (int r = 0; r < Tiles; r++) {
        int dot[4] = {kMagicBits, kMagicBits, kMagicBits, kMagicBits};
        if constexpr (F::kGroup == 16) {
          mma_int8(dot, levels[2 * r][plane], levels[2 * r + 1][plane], b.of_plane[plane]);
        } else {
          const u32 a[4] = {levels[2 * r][plane], levels[2 * r + 1][plane], levels[2 * r][plane + 1],
                            levels[2 * r + 1][plane + 1]};
          mma_int8(dot, a, b.of_plane[plane], b.of_plane[plane + 1]);
        }
        KILN_UNROLL
        for (int i = 0; i < 4; i++) {
          const Scale of_w = scales[2 * r + i / 2][group];
          float& sum = this->sums[r][n][i];
          sum = fmaf(scaled(dot[i], of_x[i % 2].x), of_w.scale, sum);
          if constexpr (kOffsetsByFma) sum = fmaf(of_x[i % 2].y, of_w.offset, sum);
        }
      }
    }
  }

  static KILN_INLINE float scaled(int biased, float scale) { return fmaf(as_float(biased), scale, -kMagic * scale); }
};

}  // namespace kiln::gpu
