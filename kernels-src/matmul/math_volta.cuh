// Weights decoded to f16 in registers, on Volta's mma.m8n8k4.
//
// Each team of eight lanes takes a tile of its own, and a lane decodes all pieces of its two rows in turn.
#pragma once

#include "arch/mma_volta.cuh"
#include "matmul/math.cuh"

namespace kiln::gpu {

// Gives a lane the pieces of its two rows one after another, each loaded while the one before is multiplied.
template <class F>
class RowReader {
 public:
  KILN_INLINE RowReader(const Product& p, const Work& work, int first_tile)
      : p_(p), work_(work), first_tile_(first_tile) {
    load(work.first_k_tile, 0);
  }

  KILN_INLINE void begin(const Product& p, const Work& work, int k_tile) {
    k_tile_ = k_tile;
#pragma unroll 1
    for (int tile = 0; tile < 4 && k_tile + 1 < work.end_k_tile; tile++)
      prefetch_tile<F>(p, work.batch.matrix, first_tile_ + tile, k_tile + 1);
  }

  KILN_INLINE RowReader& weights() { return *this; }

  KILN_INLINE void next(int quarter, Piece<F> (&pieces)[2]) {
    pieces[0] = ahead_[0], pieces[1] = ahead_[1];
    load(min(k_tile_ + quarter / 3, work_.end_k_tile - 1), (quarter + 1) & 3);
    __syncwarp();  // or the assembler would move the loads down to their first use
  }

 private:
  // A lane past the last row or piece repeats it: its sums are dropped, or its x is zero.
  KILN_INLINE void load(int k_tile, int quarter) {
    const int tile = first_tile_ + volta_team(), row = volta_member(), quarters = quarters_of<F>(p_, k_tile);
    const int strips = ceil_div(p_.rows, kStripRows), strip = min(p_.gated ? tile : 2 * tile + row / 4, strips - 1);
    const i64 offset = work_.batch.matrix * p_.matrix_bytes + Strip<F>::offset(strips, k_tile, strip, quarters);
    KILN_UNROLL
    for (int h = 0; h < 2; h++)
      ahead_[h].load(p_.weights[h] + offset,
                     PiecePlace<F>::of(0, p_.gated ? row : row % 4 + 4 * h, min(quarter, quarters - 1)));
  }

  const Product& p_;
  const Work& work_;
  int first_tile_, k_tile_ = 0;
  Piece<F> ahead_[2];
};

template <class F, int Tiles, int Tokens>
struct VoltaMath {
  static_assert(Tiles == 4 && !kHasDigits<F>);
  using Format = F;
  using Activations = TwistedHalves<F::kPiece>;
  using Reader = RowReader<F>;
  static constexpr int kTiles = Tiles, kTokens = Tokens, kColumns = Tokens / 8;
  static constexpr bool kInHalves = true;

  float sums[2][kColumns][8] = {};

  KILN_INLINE void add(Reader& reader, const float (&gains)[2], const u8* x, int /*tokens*/) {
    const u8* column = x + volta_member() * Activations::kTokenBytes;
#pragma unroll 1
    for (int quarter = 0; quarter < 4; quarter++) {
      Piece<F> pieces[2];
      HalfPiece<F> rows[2];
      reader.next(quarter, pieces);
      KILN_UNROLL
      for (int h = 0; h < 2; h++) rows[h].prepare(pieces[h], quarter, gains[h]);
      KILN_UNROLL
      for (int vec4 = 0; vec4 < Piece<F>::kVec4s; vec4 += 2) {
        u32 a[2][4];
        KILN_UNROLL
        for (int i = 0; i < 8; i++) a[i / 4][i % 4] = rows[i / 4].pair(pieces[i / 4], vec4 + i / 2 % 2, i % 2);
        KILN_UNROLL
        for (int n = 0; n < kColumns; n++) {
          const uint4 b = Activations::template at<uint4>(column + 8 * n * Activations::kTokenBytes, quarter,
                                                          Activations::byte_of(vec4, volta_member()));
          KILN_UNROLL
          for (int h = 0; h < 2; h++) mma_volta(sums[h][n], a[h][0], a[h][1], b.x, b.y);
          KILN_UNROLL
          for (int h = 0; h < 2; h++) mma_volta(sums[h][n], a[h][2], a[h][3], b.z, b.w);
        }
      }
    }
  }

  KILN_INLINE void collect(SumTile<Tiles, kColumns>& out) const {
    const int row = lane_row(), column = 2 * lane_quarter();
    const int lane = (row & 1) + (column & 2) + row / 4 * 16, wanted = (row & 2) + (column & 4);
    out.each([&](float& sum, auto at) {
      KILN_UNROLL
      for (int i = 0; i < 8; i += 2) {
        const float found = __shfl_sync(kAllLanes, sums[at.half][at.column][i + at.odd], lane + 4 * at.row);
        if (i == 0 || i == wanted) sum = found;
      }
    });
  }
};

}  // namespace kiln::gpu
