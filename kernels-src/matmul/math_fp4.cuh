// MXFP4 weights by MXFP4 activations, codes and scales as they are, on the block-scaled mma.
#pragma once

#include "arch/mma_fp4.cuh"
#include "matmul/math.cuh"

namespace kiln::gpu {

template <class F, int Tiles, int Tokens>
struct Fp4Math : FragmentSums<F, Tiles, Tokens> {
  static_assert(F::kCoding == Coding::e2m1 && F::kGroup == 32);
  using Activations = Nibbles<F::kPiece>;
  using Reader = PieceReader<F, Tiles, Tokens, true>;

  KILN_INLINE void add(const Piece<F> (&pieces)[Tiles][2], const float (&)[2], const u8* x, int /*tokens*/) {
    KILN_UNROLL
    for (int quarter = 0; quarter < 4; quarter++) {
      u32 scales[Tiles];
      KILN_UNROLL
      for (int r = 0; r < Tiles; r++) {
        const u32 both_rows = pieces[r][0].header.own.words[0] | pieces[r][1].header.own.words[0] << 16;
        scales[r] = from_quad_lane(both_rows, quarter) >> lane_quarter() % 2 * 16;
      }
      KILN_UNROLL
      for (int n = 0; n < Tokens / 8; n++) {
        const u8* column = x + (8 * n + lane_row()) * Activations::kTokenBytes;
        const uint2 b = Activations::template at<uint2>(column, quarter, 8 * lane_quarter());
        const u32 b_scales = Activations::template at<u16>(column, quarter, Activations::kScalesAt);
        KILN_UNROLL
        for (int r = 0; r < Tiles; r++) {
          const u32 a[4] = {pieces[r][0].low[0][quarter], pieces[r][1].low[0][quarter], pieces[r][0].low[1][quarter],
                            pieces[r][1].low[1][quarter]};
          mma_mxfp4(this->sums[r][n], a, b.x, b.y, scales[r], b_scales);
        }
      }
    }
  }
};

}  // namespace kiln::gpu
