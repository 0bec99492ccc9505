// A Math multiplies one k-tile of a warp's Tiles tiles by Tokens tokens. It has
//   Format, Activations   what it reads;
//   kInHalves             whether weights become f16, and so need their gain;
//   Reader                how the many-token kernel loads its weights;
//   add(weights, gains, x, tokens)  x is the k-tile's image, of which the first `tokens` tokens matter;
//   collect(sums)         the totals, as mma fragments.
#pragma once

#include "matmul/activations.cuh"
#include "matmul/tile_readers.cuh"

namespace kiln::gpu {

// Sums that the tensor cores keep as fragments.
template <class F, int Tiles, int Tokens>
struct FragmentSums {
  using Format = F;
  using Reader = PieceReader<F, Tiles, Tokens>;
  static constexpr int kTiles = Tiles, kTokens = Tokens, kColumns = Tokens / 8;
  static constexpr bool kInHalves = false;

  SumTile<Tiles, kColumns> sums = {};

  KILN_INLINE void collect(SumTile<Tiles, kColumns>& out) const { out = sums; }
};

// Sums that each lane keeps for its own pieces and every token.
template <class F, int Tiles, int Tokens>
struct LaneSums {
  using Format = F;
  using Reader = PieceReader<F, Tiles, 4 * Tokens>;  // each lane has sums for every token
  static constexpr int kTiles = Tiles, kTokens = Tokens, kColumns = (Tokens + 7) / 8, kRows = 2 * Tiles;
  static constexpr bool kInHalves = false;

  float sums[kRows][Tokens] = {};

  KILN_INLINE void collect(SumTile<Tiles, kColumns>& out) const {
    KILN_UNROLL
    for (int row = 0; row < kRows; row++) {
      KILN_UNROLL
      for (int token = 0; token < 8 * kColumns; token++) {
        const float total = token < Tokens ? lane_sum<4>(sums[row][token % Tokens]) : 0;
        float& place = out[row / 2][token / 8][row % 2 * 2 + token % 2];
        if (token % 8 < 2 || token % 8 / 2 == lane_quarter()) place = total;
      }
    }
  }
};

}  // namespace kiln::gpu
