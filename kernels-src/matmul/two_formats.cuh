// A matrix and a gate in another format, as one format for the kernels that decode to f16. A lane's top row is the
// matrix's and its bottom row the gate's, so each is loaded and decoded in its own way, and all else stays as it is.
#pragma once

#include "matmul/panel_reader.cuh"

namespace kiln::gpu {

// Any codebook of the gate lies after the matrix's.
template <class Matrix, class Gate>
struct TwoFormats {
  static_assert(Matrix::kPiece == Gate::kPiece, "both must read x in the same form");
  static constexpr int kPiece = Matrix::kPiece, kLength = Matrix::kLength;
  static constexpr Coding kCoding = Gate::kCoding == Coding::f16 ? Coding::f16 : Matrix::kCoding;
  static constexpr int kStagedBytes = Matrix::kStagedBytes + Gate::kStagedBytes;

  static KILN_INLINE void stage(int thread, int threads) {
    Matrix::stage(thread, threads);
    Gate::stage(thread, threads);
  }
};

template <class Matrix, class Gate>
constexpr float kHalfUnit<TwoFormats<Matrix, Gate>> = kHalfUnit<Matrix>;

template <class Matrix, class Gate>
struct GateFormat<TwoFormats<Matrix, Gate>> {
  using Type = Gate;
};

// Each has the room of the larger.
template <class Matrix, class Gate>
struct Strip<TwoFormats<Matrix, Gate>> {
  static constexpr int kKTile = Strip<Matrix>::kKTile, kBytes = greater(Strip<Matrix>::kBytes, Strip<Gate>::kBytes);

  static constexpr StripShape shape() {
    return kBytes == Strip<Matrix>::kBytes ? Strip<Matrix>::shape() : Strip<Gate>::shape();
  }
};

// A top row uses only the first, and a bottom row the second.
template <class Matrix, class Gate>
struct Piece<TwoFormats<Matrix, Gate>> {
  static constexpr int kVec4s = Piece<Matrix>::kVec4s;

  Piece<Matrix> of_matrix;
  Piece<Gate> of_gate;
};

template <class Matrix, class Gate>
struct HalfTile<TwoFormats<Matrix, Gate>> {
  using Pieces = Piece<TwoFormats<Matrix, Gate>>[2];
  HalfPiece<Matrix> top;
  HalfPiece<Gate> bottom;

  KILN_INLINE void prepare(const Pieces& pieces, const float (&gains)[2]) {
    top.prepare(pieces[0].of_matrix, lane_quarter(), gains[0]);
    bottom.prepare(pieces[1].of_gate, lane_quarter(), gains[1]);
  }
  KILN_INLINE void fragment(const Pieces& pieces, int step, u32 (&a)[4]) const {
    KILN_UNROLL
    for (int second = 0; second < 2; second++) {
      a[2 * second] = top.pair(pieces[0].of_matrix, step, second);
      a[2 * second + 1] = bottom.pair(pieces[1].of_gate, step, second);
    }
  }
};

template <class Matrix, class Gate, int Tiles>
class PanelSource<TwoFormats<Matrix, Gate>, Tiles> {
  using OfMatrix = PanelSource<Matrix, Tiles>;
  using OfGate = PanelSource<Gate, Tiles>;

 public:
  KILN_INLINE PanelSource(const Product& p, int matrix, int first_tile, int k_tile)
      : matrix_(p, matrix, first_tile, k_tile), gate_(p, p.gate_matrix_bytes, matrix, first_tile, k_tile) {}

  KILN_INLINE u64 offset() const { return matrix_.offset(); }
  KILN_INLINE int bytes() const { return matrix_.bytes(); }
  KILN_INLINE const OfGate& gate() const { return gate_; }
  KILN_INLINE PanelSource of_lane(int lane) const { return {matrix_.of_lane(lane), gate_.of_lane(lane)}; }

 private:
  KILN_INLINE PanelSource(const OfMatrix& matrix, const OfGate& gate) : matrix_(matrix), gate_(gate) {}

  OfMatrix matrix_;
  OfGate gate_;
};

// Loads this lane's piece from the strip that `strip_of(quarters)` gives.
template <class F, class StripOf>
KILN_INLINE void load_gated_piece(Piece<F>& piece, const Product& p, int k_tile, const StripOf& strip_of) {
  with_quarters<F>(p, k_tile, [&](int quarters) {
    piece.load(strip_of(quarters), PiecePlace<F>::of(0, lane_row(), lesser(lane_quarter(), quarters - 1)));
  });
}

template <class Matrix, class Gate, int Tiles>
class PanelReader<TwoFormats<Matrix, Gate>, Tiles> {
  using Both = TwoFormats<Matrix, Gate>;

 public:
  KILN_INLINE PanelReader(const Product& /*p*/, int tile) : tile_(tile) {}

  KILN_INLINE void load(Piece<Both> (&pieces)[1][2], const Product& p, u32 panel, int k_tile) const {
    load_side(pieces[0][0].of_matrix, p, panel, k_tile);
    load_side(pieces[0][1].of_gate, p, panel + kPanelBytes<Both, Tiles> / 2, k_tile);
  }

 private:
  template <class F>
  KILN_INLINE void load_side(Piece<F>& piece, const Product& p, u32 strips, int k_tile) const {
    load_gated_piece(piece, p, k_tile,
                     [&](int quarters) { return &in_shared<const u8>(strips + tile_ * Strip<F>::bytes(quarters)); });
  }

  int tile_;
};

template <class F>
KILN_INLINE void load_gated_piece(Piece<F>& piece, const Product& p, const u8* matrix, int tile, int k_tile) {
  load_gated_piece(piece, p, k_tile, [&](int quarters) {
    return matrix + Strip<F>::offset(p.tiles, k_tile, min(tile, p.tiles - 1), quarters);
  });
}

template <bool Transposed, class Matrix, class Gate>
KILN_INLINE void load_tile(Piece<TwoFormats<Matrix, Gate>> (&pieces)[2], const Product& p, int matrix, int tile,
                           int k_tile) {
  static_assert(!Transposed);
  load_gated_piece(pieces[0].of_matrix, p, p.weights[0] + matrix * p.matrix_bytes, tile, k_tile);
  load_gated_piece(pieces[1].of_gate, p, p.weights[1] + matrix * p.gate_matrix_bytes, tile, k_tile);
}

}  // namespace kiln::gpu
