// Everything in f32, on any GPU.
#pragma once

#include "matmul/math.cuh"

namespace kiln::gpu {

template <class F, int Tiles, int Tokens>
struct FloatMath : LaneSums<F, Tiles, Tokens> {
  using Activations = Floats<F::kPiece>;
  static constexpr int kRows = 2 * Tiles;

  KILN_INLINE void add(const Piece<F> (&pieces)[Tiles][2], const float (&)[2], const u8* x, int tokens) {
    add_quads(pieces, [&](int token, int quad) {
      return Activations::template at<float4>(x + min(token, tokens - 1) * Activations::kTokenBytes, lane_quarter(),
                                              16 * quad);
    });
  }

  // x_of(token, quad) gives four activations of this lane's piece.
  template <class XOf>
  KILN_INLINE void add_quads(const Piece<F> (&pieces)[Tiles][2], const XOf& x_of) {
    KILN_UNROLL
    for (int quad = 0; quad < Piece<F>::kQuads; quad++) {
      float4 w[kRows];
      KILN_UNROLL
      for (int row = 0; row < kRows; row++) {
        const Piece<F>& piece = pieces[row / 2][row % 2];
        w[row] = piece.floats(quad, F::scale(piece.header, lane_quarter(), 4 * quad / F::kGroup));
      }
      KILN_UNROLL
      for (int token = 0; token < Tokens; token++) {
        const float4 x = x_of(token, quad);
        KILN_UNROLL
        for (int row = 0; row < kRows; row++) {
          float& sum = this->sums[row][token];
          sum = fmaf(w[row].w, x.w, fmaf(w[row].z, x.z, fmaf(w[row].y, x.y, fmaf(w[row].x, x.x, sum))));
        }
      }
    }
  }
};

}  // namespace kiln::gpu
