// A warp's weights, from global memory straight to registers, one step ahead.
#pragma once

#include "matmul/layouts.cuh"
#include "matmul/tile.cuh"

namespace kiln::gpu {

// Spans first, first + stride, ... below `end`, of one tile.
struct Course {
  int matrix, tile, first, stride, end;
};

template <class F>
struct DirectFeed {
  static constexpr int kBlocksPerSm = 1;
  Piece<F> ahead[2] = {};

  KILN_INLINE DirectFeed(const Product& p, const StreamGeometry&, const StreamLayout&, const Course& course,
                         int /*warp*/) {
    if (course.first < course.end) load_tile<false>(ahead, p, course.matrix, course.tile, course.first);
  }

  KILN_INLINE void next(Piece<F> (&pieces)[1][2], const Product& p, const Course& course, int span) {
    pieces[0][0] = ahead[0], pieces[0][1] = ahead[1];
    if (span + course.stride < course.end) load_tile<false>(ahead, p, course.matrix, course.tile, span + course.stride);
  }
};

}  // namespace kiln::gpu
