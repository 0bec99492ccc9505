// A panel is one k-tile of neighbouring tiles: where it lies in global memory, and how a lane reads its copy in shared
// memory.
#pragma once

#include "matmul/tile.cuh"

namespace kiln::gpu {

// Calls `load` with the number of quarters in a k-tile, which is a constant for all but a row's last one.
template <class F, class Load>
KILN_INLINE void with_quarters(const Product& p, int k_tile, const Load& load) {
  if constexpr (F::kLength < Strip<F>::kKTile) {
    if (k_tile == p.short_k_tile) return load(min(p.short_quarters, 3));
  }
  load(4);
}

// A panel's strips lie as in global memory, a gate's in the second half. Those past the last row are left as they were.
template <class F, int Tiles>
constexpr int kPanelBytes = 2 * Tiles* Strip<F>::kBytes;

// With a gate, the same bytes of both matrices.
template <class F, int Tiles>
class PanelSource {
 public:
  KILN_INLINE PanelSource(const Product& p, int matrix, int first_tile, int k_tile)
      : PanelSource(p, p.matrix_bytes, matrix, first_tile, k_tile) {}
  KILN_INLINE PanelSource(const Product& p, i64 matrix_bytes, int matrix, int first_tile, int k_tile) {
    const int strips = ceil_div(u32(p.rows), u32(kStripRows)), first = p.gated ? first_tile : 2 * first_tile;
    const int quarters = quarters_of<F>(p, k_tile);
    const u64 offset = matrix * matrix_bytes + Strip<F>::offset(strips, k_tile, first, quarters);
    const u32 bytes = min(p.gated ? Tiles : 2 * Tiles, strips - first) * Strip<F>::bytes(quarters);
    packed_ = offset | u64{bytes} << kOffsetBits;
  }

  KILN_INLINE u64 offset() const { return packed_ & (u64{1} << kOffsetBits) - 1; }
  KILN_INLINE int bytes() const { return packed_ >> kOffsetBits; }
  KILN_INLINE const PanelSource& gate() const { return *this; }
  KILN_INLINE PanelSource of_lane(int lane) const { return PanelSource(__shfl_sync(kAllLanes, packed_, lane)); }

 private:
  KILN_INLINE explicit PanelSource(u64 packed) : packed_(packed) {}

  static constexpr int kOffsetBits = 44;
  u64 packed_;  // the offset and the size, in two registers
};

// Loads a lane's pieces of a warp's tiles, the first of which is `tile` of the panel.
template <class F, int Tiles>
class PanelReader {
 public:
  KILN_INLINE PanelReader(const Product& p, int tile) : tile_(tile) {
    KILN_UNROLL
    for (int h = 0; h < 2; h++) whole_[h] = place(p, h, 4).in_registers();
  }

  template <int WarpTiles>
  KILN_INLINE void load(Piece<F> (&pieces)[WarpTiles][2], const Product& p, u32 panel, int k_tile) const {
    with_quarters<F>(p, k_tile, [&](int quarters) {
      KILN_UNROLL
      for (int i = 0; i < 2 * WarpTiles; i++) {
        const u32 base = panel + i / 2 * (p.gated ? 1 : 2) * Strip<F>::bytes(quarters);
        pieces[i / 2][i % 2].load(static_cast<const u8*>(__cvta_shared_to_generic(base)),
                                  quarters == 4 ? whole_[i % 2] : place(p, i % 2, kept(quarters)));
      }
    });
  }

 private:
  KILN_INLINE PiecePlace<F> place(const Product& p, int half, int quarters) const {
    const int strip = (p.gated ? half * kPanelBytes<F, Tiles> / 2 : 0) + strip_of(p, tile_) * Strip<F>::bytes(quarters);
    return PiecePlace<F>::of(strip, position_of(p, half), lesser(lane_quarter(), quarters - 1));
  }

  int tile_;
  PiecePlace<F> whole_[2];
};

}  // namespace kiln::gpu
