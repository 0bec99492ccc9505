// How a warp of the many-token kernel gets its weights from global memory. A reader's begin() opens each k-tile in
// turn.
#pragma once

#include "matmul/schedule.cuh"
#include "matmul/tile.cuh"

namespace kiln::gpu {

// Loads whole pieces, and asks L2 for later ones. A tile of few tokens has the registers to load a k-tile ahead.
template <class F, int Tiles, int Tokens, bool Transposed = false>
class PieceReader {
 public:
  KILN_INLINE PieceReader(const Product& p, const Work& work, int first_tile) : first_tile_(first_tile) {
    if (kLoadsAhead) load(ahead_, p, work, work.first_k_tile);
  }

  KILN_INLINE void begin(const Product& p, const Work& work, int k_tile) {
    if constexpr (kLoadsAhead) {
      KILN_UNROLL
      for (int i = 0; i < 2 * Tiles; i++) pieces_[i / 2][i % 2] = ahead_[i / 2][i % 2];
      if (k_tile + 1 < work.end_k_tile) load(ahead_, p, work, k_tile + 1);
    } else {
      load(pieces_, p, work, k_tile);
    }
  }

  KILN_INLINE const auto& weights() const { return pieces_; }

 private:
  static constexpr bool kLoadsAhead = Tokens <= 32 && F::kLowBits * F::kPiece <= 512;

  KILN_INLINE void load(Piece<F> (&pieces)[Tiles][2], const Product& p, const Work& work, int k_tile) const {
    KILN_UNROLL
    for (int r = 0; r < Tiles; r++) {
      load_tile<Transposed>(pieces[r], p, work.batch.matrix, first_tile_ + r, k_tile);
      if (k_tile + 1 < work.end_k_tile) prefetch_tile<F>(p, work.batch.matrix, first_tile_ + r, k_tile + 1);
    }
  }

  int first_tile_;
  Piece<F> pieces_[Tiles][2], ahead_[Tiles][2];
};

// Gives transposed levels a quarter at a time. Their words are loaded one quarter ahead and the headers one k-tile
// ahead, so a warp does not wait for L2, and few registers hold weights.
template <class F, int Tiles>
class QuarterReader {
 public:
  static constexpr int kRows = 2 * Tiles, kPlanes = Piece<F>::kPlanes;

  KILN_INLINE QuarterReader(const Product& p, const Work& work, int first_tile) : p_(p) {
    const int strips = ceil_div(p.rows, kStripRows);
    k_tile_bytes_ = i64{strips} * Strip<F>::kBytes;
    KILN_UNROLL
    for (int r = 0; r < Tiles; r++) strips_[r] = min(strip_of(p, first_tile + r), strips - 1);
    ahead_ = {work.batch.matrix * p.matrix_bytes + work.first_k_tile * k_tile_bytes_,
              quarters_of<F>(p, work.first_k_tile)};
    load_headers();
    load_quarter(ahead_, 0);
    prefetch(work, ahead_.offset, work.first_k_tile);
  }

  KILN_INLINE void begin(const Product& p, const Work& work, int k_tile) {
    here_ = ahead_;
    if (k_tile + 1 < work.end_k_tile) ahead_ = {here_.offset + k_tile_bytes_, quarters_of<F>(p, k_tile + 1)};
    KILN_UNROLL
    for (int row = 0; row < kRows; row++) {
      pieces_[row].header = headers_[row];
      if constexpr (kHasDigits<F>)
        pieces_[row].load_transposed(strip(here_, row), position_of(p, row % 2), lane_quarter(), 4);
    }
    load_headers();
    prefetch(work, ahead_.offset, k_tile + 1);
  }

  KILN_INLINE QuarterReader& weights() { return *this; }

  [[nodiscard]] KILN_INLINE Scale own_scale(int row, int group) const {
    return F::scale(pieces_[row].header, lane_quarter(), group);
  }

  // For each quarter in turn.
  KILN_INLINE void next_levels(int quarter, u32 (&levels)[kRows][kPlanes]) {
    KILN_UNROLL
    for (int row = 0; row < kRows; row++) pieces_[row].next_transposed_levels(quarter, lane_quarter(), levels[row]);
    load_quarter(quarter < 3 ? here_ : ahead_, (quarter + 1) & 3);
    __syncwarp();  // or the assembler would move the loads down to their first use
  }

 private:
  struct KTile {
    i64 offset;
    int quarters;
  };

  [[nodiscard]] KILN_INLINE const u8* strip(KTile k_tile, int row) const {
    return p_.weights[row % 2] + k_tile.offset + u64{strips_[row / 2]} * u32(Strip<F>::bytes(quarters(k_tile)));
  }
  static KILN_INLINE int quarters(KTile k_tile) { return F::kLength < Strip<F>::kKTile ? k_tile.quarters : 4; }

  KILN_INLINE void load_headers() {
    KILN_UNROLL
    for (int row = 0; row < kRows && !kHasDigits<F>; row++) {
      Piece<F> piece;
      piece.load_header(strip(ahead_, row),
                        PiecePlace<F>::of(0, position_of(p_, row % 2), lesser(lane_quarter(), quarters(ahead_) - 1)));
      headers_[row] = piece.header;
    }
  }

  // A quarter past the row's end repeats the last one. Its x is zero.
  KILN_INLINE void load_quarter(KTile k_tile, int quarter) {
    KILN_UNROLL
    for (int row = 0; row < kRows && kHasBitFields<F>; row++)
      pieces_[row].load_quarter(0, strip(k_tile, row), position_of(p_, row % 2), lane_quarter(),
                                lesser(quarter, quarters(k_tile) - 1));
  }

  // The lanes that share a strip ask for a line each.
  KILN_INLINE void prefetch(const Work& work, i64 offset, int number) const {
    if (number >= work.end_k_tile) return;
    constexpr int kLanes = kWarpSize / 2, kRounds = ceil_div(Strip<F>::kBytes, kLanes * kCacheLine);
    const KTile k_tile{offset, quarters_of<F>(p_, number)};
    const bool upper = lane_index() >= kLanes;
    KILN_UNROLL
    for (int i = 0; i < Tiles * kRounds; i++) {
      const int at =
          min((i / Tiles * kLanes + lane_index() % kLanes) * kCacheLine, Strip<F>::bytes(quarters(k_tile)) - 1);
      prefetch_line((upper ? strip(k_tile, i % Tiles * 2 + 1) : strip(k_tile, i % Tiles * 2)) + at);
    }
  }

  const Product& p_;
  i64 k_tile_bytes_;
  u32 strips_[Tiles];
  KTile here_, ahead_;
  Piece<F> pieces_[kRows];
  Header<F> headers_[kRows];
};

}  // namespace kiln::gpu
