// A warp's weights, from global memory straight to registers, one step ahead. It answers as a WarpRing does.
#pragma once

#include "matmul/layouts.cuh"
#include "matmul/tile.cuh"

namespace kiln::gpu {

template <class F>
class ReadAhead {
 public:
  static constexpr int kBlocksPerSm = 1;

  template <class Path>
  KILN_INLINE ReadAhead(const Product& p, const Path& path, const RingLayout& /*layout*/, int /*warp*/,
                        int /*at_once*/) {
    load(p, path, 0);
  }

  KILN_INLINE void fill(const Product& /*p*/, int /*steps*/, int /*at_once*/) const {}

  template <class Path>
  KILN_INLINE void next(Piece<F> (&pieces)[1][2], const Product& p, const Path& path, int step, int /*k_tile*/) {
    pieces[0][0] = ahead_[0], pieces[0][1] = ahead_[1];
    load(p, path, step + 1);
  }

 private:
  template <class Path>
  KILN_INLINE void load(const Product& p, const Path& path, int step) {
    const TilePosition place = path.at(step);
    if (step < path.steps) load_tile<false>(ahead_, p, path.matrix, place.tile, place.k_tile);
  }

  Piece<F> ahead_[2] = {};
};

// The same by way of L2, for arithmetic that needs the registers.
template <class F>
struct Prefetch {
  static constexpr int kBlocksPerSm = 1;

  template <class Path>
  KILN_INLINE Prefetch(const Product& p, const Path& path, const RingLayout& /*layout*/, int /*warp*/,
                       int /*at_once*/) {
    if (path.steps > 0) prefetch_tile<F>(p, path.matrix, path.at(0).tile, path.at(0).k_tile);
  }

  KILN_INLINE void fill(const Product& /*p*/, int /*steps*/, int /*at_once*/) const {}

  template <class Path>
  KILN_INLINE void next(Piece<F> (&pieces)[1][2], const Product& p, const Path& path, int step, int k_tile) {
    const TilePosition ahead = path.at(step + 1);
    load_tile<false>(pieces[0], p, path.matrix, path.at(step).tile, k_tile);
    if (step + 1 < path.steps) prefetch_tile<F>(p, path.matrix, ahead.tile, ahead.k_tile);
  }
};

}  // namespace kiln::gpu
