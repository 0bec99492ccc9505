// A warp's weights, from global memory straight to registers, one step ahead. It answers as a WarpRing does.
#pragma once

#include "matmul/layouts.cuh"
#include "matmul/tile.cuh"

namespace kiln::gpu {

template <class F>
class ReadAhead {
 public:
  static constexpr int kBlocksPerSm = 1;

  template <class Course>
  KILN_INLINE ReadAhead(const Product& p, const Course& course, const RingLayout& /*layout*/, int /*warp*/) {
    load(p, course, 0);
  }

  template <class Course>
  KILN_INLINE void next(Piece<F> (&pieces)[1][2], const Product& p, const Course& course, int step, int /*span*/) {
    pieces[0][0] = ahead_[0], pieces[0][1] = ahead_[1];
    load(p, course, step + 1);
  }

 private:
  template <class Course>
  KILN_INLINE void load(const Product& p, const Course& course, int step) {
    const TileSpan place = course.at(step);
    if (step < course.steps) load_tile<false>(ahead_, p, course.matrix, place.tile, place.span);
  }

  Piece<F> ahead_[2] = {};
};

// The same by way of L2, for arithmetic that needs the registers.
template <class F>
struct Prefetch {
  static constexpr int kBlocksPerSm = 1;

  template <class Course>
  KILN_INLINE Prefetch(const Product& p, const Course& course, const RingLayout& /*layout*/, int /*warp*/) {
    if (course.steps > 0) prefetch_tile<F>(p, course.matrix, course.at(0).tile, course.at(0).span);
  }

  template <class Course>
  KILN_INLINE void next(Piece<F> (&pieces)[1][2], const Product& p, const Course& course, int step, int span) {
    const TileSpan ahead = course.at(step + 1);
    load_tile<false>(pieces[0], p, course.matrix, course.at(step).tile, span);
    if (step + 1 < course.steps) prefetch_tile<F>(p, course.matrix, ahead.tile, ahead.span);
  }
};

}  // namespace kiln::gpu
