// A warp's f32 sums, in registers.
#pragma once

#include "arch/base.cuh"

namespace kiln::gpu {

// Rows by Columns of mma's accumulator fragments, each of 16 rows by 8 columns. Of a fragment, lane 4g + t holds four
// sums: those of rows g and g + 8, in columns 2t and 2t + 1.
template <int Rows, int Columns>
struct SumTile {
  float fragments[Rows][Columns][4];

  // Which of this lane's sums one is.
  struct Place {
    int row, column;  // of the fragment
    int half;         // 0 for row g, and 1 for row g + 8
    int odd;          // 0 for column 2t, and 1 for the next
  };

  KILN_INLINE auto& operator[](int row) { return fragments[row]; }
  KILN_INLINE const auto& operator[](int row) const { return fragments[row]; }
  KILN_INLINE float& operator[](Place at) { return fragments[at.row][at.column][2 * at.half + at.odd]; }

  // Calls visit(sum, place) for each of this lane's sums, one column of fragments after another.
  template <class Visit>
  KILN_INLINE void each(const Visit& visit) {
    KILN_UNROLL
    for (int i = 0; i < 4 * Rows * Columns; i++) {
      const Place at{i % Rows, i / Rows / 4, i / Rows / 2 % 2, i / Rows % 2};
      visit((*this)[at], at);
    }
  }
};

}  // namespace kiln::gpu
