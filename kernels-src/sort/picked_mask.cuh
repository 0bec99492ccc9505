// A mask that shows only the cells that were picked. A block hides a part of a row, and then goes through all picks.
#pragma once

#include "tile/strided.cuh"

namespace kiln::gpu::view {

struct PickedMaskArguments {
  Strided y, mask, picks, scores, members, extras;
  RowNumbering rows;
  Radix parts;
  int part_length;  // a multiple of 8
  int candidates;   // what a pick may name
};

constexpr GeneralKernel kPickedMask{"mask of picks", "picked_mask<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "tile/team.cuh"

namespace kiln::gpu::view {

template <int = 0>
__global__ void __launch_bounds__(kMaxTeam) picked_mask(const PickedMaskArguments a) {
  allow_next_kernel();
  const RowIndex at = a.rows.of(a.parts.outer(blockIdx.x));
  const int first = a.parts.inner(blockIdx.x) * a.part_length, end = lesser(first + a.part_length, a.y.sizes[0]);
  const Row mask = a.mask.row(at.i1 % a.mask.sizes[1], at.i2 % a.mask.sizes[2], at.i3 % a.mask.sizes[3]);
  Row y = row_at(a.y, at);
  y.length = end;
  wait_for_previous_kernel();

  const float hidden = minus_infinity();
  for (int column = first + 4 * threadIdx.x; column < end; column += 4 * blockDim.x)
    store<Access::any>(y, column, {{hidden, hidden, hidden, hidden}});
  __syncthreads();

  const auto show = [&](int cell) {
    if (cell >= first && cell < end) store_one(y, cell, load_one(mask, cell));
  };
  const u32 members = greater(a.members.sizes[0], 1);
  for (u32 i = threadIdx.x; i < a.picks.sizes[0] * members; i += blockDim.x) {
    const int pick = a.picks.at<int>(i / members, at.i1, at.i2, at.i3);
    if (pick < 0 || pick >= a.candidates) continue;
    const bool live = a.scores.data == nullptr || a.scores.at(pick, at.i1, at.i2, at.i3) > hidden;
    const int cell = a.members.data != nullptr ? a.members.at<int>(i % members, pick) : pick;
    if (live) show(cell);
  }
  for (int i = threadIdx.x; i < a.extras.sizes[0]; i += blockDim.x) show(a.extras.at<int>(i, at.i1, at.i2, at.i3));
}

}  // namespace kiln::gpu::view
#endif
