// The weights' own levels by 8-bit activations, on dp4a.
#pragma once

#include "matmul/math.cuh"

namespace kiln::gpu {

template <class F, int Tiles, int Tokens>
struct Dp4aMath : LaneSums<F, Tiles, Tokens> {
  using Activations = SignedBytes<F::kPiece>;
  using Blocks = typename Activations::Blocks;
  static constexpr int kRows = 2 * Tiles, kPlanes = Piece<F>::kPlanes, kGroups = Piece<F>::kGroups;

  KILN_INLINE void add(const Piece<F> (&pieces)[Tiles][2], const float (&)[2], const u8* x, int tokens) {
    u32 levels[kRows][4 * kPlanes];
    Scale scales[kRows][kGroups];
    KILN_UNROLL
    for (int row = 0; row < kRows; row++) {
      const Piece<F>& piece = pieces[row / 2][row % 2];
      KILN_UNROLL
      for (int vec4 = 0; vec4 < 4 * kPlanes; vec4++) levels[row][vec4] = piece.levels(vec4);
      KILN_UNROLL
      for (int group = 0; group < kGroups; group++) scales[row][group] = F::scale(piece.header, lane_quarter(), group);
    }
    KILN_UNROLL
    for (int token = 0; token < Tokens; token++) {
      if (token == 0 || token < tokens) {
        const u8* from = x + token * Activations::kTokenBytes;
        // The few-token kernel stages all its tokens as position 0.
        const int scales_quarter = Activations::scales_quarter(lane_quarter(), Tokens > 8 ? token : 0);
        add_token(token, levels, scales, Activations::template at<Values>(from, lane_quarter(), 0),
                  Activations::template at<Blocks>(from, scales_quarter, Activations::kScalesAt));
      }
    }
  }

 private:
  struct alignas(16) Values {
    u32 words[4][kPlanes];
  };

  KILN_INLINE void add_token(int token, const u32 (&levels)[kRows][4 * kPlanes], const Scale (&scales)[kRows][kGroups],
                             const Values& x, const Blocks& x_scales) {
    constexpr int kGroupVec4s = F::kGroup / 4;
    KILN_UNROLL
    for (int group = 0; group < kGroups; group++) {
      const auto dot = [&](const auto& levels_of) {
        int sum = 0;
        KILN_UNROLL
        for (int vec4 = group * kGroupVec4s; vec4 < (group + 1) * kGroupVec4s; vec4++) {
          sum = dot_bytes(levels_of(vec4), x.words[vec4 % 4][vec4 / 4], sum);
        }
        return static_cast<float>(sum);
      };
      const int block = group * F::kGroup / 32;
      float2 of_x{x_scales.scales.at[block], x_scales.sums.at[block]};
      if constexpr (F::kHasOffset && F::kGroup == 16) of_x.y = of_x.x * dot([](int) { return in_each_byte(1); });
      KILN_UNROLL
      for (int row = 0; row < kRows; row++) {
        float& sum = this->sums[row][token];
        sum = fmaf(dot([&](int vec4) { return levels[row][vec4]; }) * of_x.x, scales[row][group].scale, sum);
        if constexpr (F::kHasOffset) sum = fmaf(of_x.y, scales[row][group].offset, sum);
      }
    }
  }
};

}  // namespace kiln::gpu
