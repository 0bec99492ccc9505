// Everything in f32, on any GPU.
#pragma once

#include "matmul/math.cuh"

namespace kiln::gpu {

template <class F, int Tiles, int Tokens>
struct FloatMath : LaneSums<F, Tiles, Tokens> {
  using Activations = Floats<F::kPiece>;
  static constexpr int kRows = 2 * Tiles;

  KILN_INLINE void add(const Piece<F> (&pieces)[Tiles][2], const float (&)[2], const u8* x, int tokens) {
    add_vec4s(pieces, [&](int token, int vec4) {
      return Activations::template at<float4>(x + min(token, tokens - 1) * Activations::kTokenBytes, lane_quarter(),
                                              16 * vec4);
    });
  }

  // x_of(token, vec4) gives four activations of this lane's piece.
  template <class XOf>
  KILN_INLINE void add_vec4s(const Piece<F> (&pieces)[Tiles][2], const XOf& x_of) {
    KILN_UNROLL
    for (int vec4 = 0; vec4 < Piece<F>::kVec4s; vec4++) {
      float4 w[kRows];
      KILN_UNROLL
      for (int row = 0; row < kRows; row++) {
        const Piece<F>& piece = pieces[row / 2][row % 2];
        w[row] = piece.floats(vec4, F::scale(piece.header, lane_quarter(), 4 * vec4 / F::kGroup));
      }
      KILN_UNROLL
      for (int token = 0; token < Tokens; token++) {
        const float4 x = x_of(token, vec4);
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
