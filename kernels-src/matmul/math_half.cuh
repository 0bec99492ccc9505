// Weights decoded to f16 in registers, on mma.sync.
#pragma once

#include "arch/mma.cuh"
#include "matmul/math.cuh"

namespace kiln::gpu {

template <class F, int Tiles, int Tokens>
struct HalfMath : FragmentSums<F, Tiles, Tokens> {
  using Activations = Halves<F::kPiece>;
  static constexpr int kColumns = Tokens / 8;
  static constexpr bool kInHalves = true;

  KILN_INLINE void add(const Piece<F> (&pieces)[Tiles][2], const float (&gains)[2], const u8* x, int /*tokens*/) {
    HalfTile<F> tiles[Tiles];
    KILN_UNROLL
    for (int r = 0; r < Tiles; r++) tiles[r].prepare(pieces[r], gains);
    const u8* column = x + lane_row() * Activations::kTokenBytes;
    KILN_UNROLL
    for (int step = 0; step < Piece<F>::kVec4s; step += 2) {
      u32 a[Tiles][2][4];
      KILN_UNROLL
      for (int i = 0; i < 2 * Tiles; i++) tiles[i / 2].fragment(pieces[i / 2], step + i % 2, a[i / 2][i % 2]);
      KILN_UNROLL
      for (int n = 0; n < kColumns; n++) {
        const uint4 b =
            Activations::template at<uint4>(column + 8 * n * Activations::kTokenBytes, lane_quarter(), 8 * step);
        KILN_UNROLL
        for (int r = 0; r < Tiles; r++) mma_f16(this->sums[r][n], a[r][0], b.x, b.y);
        KILN_UNROLL
        for (int r = 0; r < Tiles; r++) mma_f16(this->sums[r][n], a[r][1], b.z, b.w);
      }
    }
  }
};

// For the few-token kernel, which cannot wait for the peak of a whole row: each k-tile of a token has its own unit.
template <class F, int Tokens>
struct StreamHalfMath : FragmentSums<F, 1, Tokens> {
  using Activations = Halves<F::kPiece>;
  static constexpr int kColumns = Tokens / 8, kColumnBytes = 8 * Activations::kTokenBytes;
  static constexpr bool kInHalves = true;

  int own_piece = kept(lane_row() * Activations::kTokenBytes + lane_quarter() * Activations::kPieceBytes);
  int own_unit = kept(2 * lane_quarter() * Activations::kTokenBytes + Activations::kScalesAt);

  KILN_INLINE void add(const Piece<F> (&pieces)[1][2], const float (&gains)[2], const u8* x, int tokens) {
    HalfTile<F> tile;
    tile.prepare(pieces[0], gains);
    uint4 b[kColumns][2] = {};  // columns without a token load nothing, which spares shared memory's bandwidth
    float chains[2][4] = {};    // two, to hide the mma's latency: one for each column, or else for every other step
    KILN_UNROLL
    for (int step = 0; step < Piece<F>::kVec4s; step++) {
      u32 a[4];
      tile.fragment(pieces[0], step, a);
      KILN_UNROLL
      for (int n = 0; n < kColumns; n++) {
        uint4& values = b[n][step / 2 % 2];
        if (step % 2 == 0 && 8 * n + lane_row() < tokens)
          values = *reinterpret_cast<const uint4*>(x + own_piece + n * kColumnBytes + 8 * step);
        mma_f16(chains[kColumns == 1 ? step % 2 : n], a, step % 2 ? values.z : values.x,
                step % 2 ? values.w : values.y);
      }
    }
    KILN_UNROLL
    for (int j = 0; j < 2 * kColumns; j++) {
      const int n = j / 2, e = j % 2;
      if (8 * n + 2 * lane_quarter() + e >= tokens) continue;
      const float unit = *reinterpret_cast<const float*>(x + own_unit + (8 * n + e) * Activations::kTokenBytes);
      KILN_UNROLL
      for (int i = e; i < 4; i += 2) {
        float& sum = this->sums[0][n][i];
        sum = fmaf(kColumns == 1 ? chains[0][i] + chains[1][i] : chains[n][i], unit, sum);
      }
    }
  }
};

}  // namespace kiln::gpu
