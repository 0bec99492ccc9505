// Puts the partials of the sliced kernel together. A team of warps takes 128 columns of a row, and each warp a few
// splits.
#pragma once

#include "attention/combine.cuh"
#include "kiln/pdl.cuh"

namespace kiln::gpu::attention {

template <class KeyFormat, class ValueFormat, int KeySize, int ValueSize, int Rows>
struct MergeConfig {
  static constexpr int kValueSize = ValueSize, kRows = Rows;
};

// The block is (lane, warp of a team, team), and the grid (tile of rows, part of the columns, split item).
template <class C>
__global__ void __launch_bounds__(SlicedLayout::kMergeWarps* kWarpSize) merge(const SlicedArguments a) {
  constexpr int kBatch = SlicedLayout::kMergeBatch;
  __shared__ float4 sums[SlicedLayout::kMergeWarps][kWarpSize];
  __shared__ Stats stats[SlicedLayout::kMergeWarps];
  allow_next_kernel();
  const Operands& o = a.operands;
  const u32 item = a.whole_items + blockIdx.z;
  const KvHead kv(o, item / a.row_tiles);
  const int top = (a.row_tiles - 1 - item % a.row_tiles) * C::kRows, wanted = blockIdx.x * blockDim.z + threadIdx.z;
  const int row = lesser(wanted, lesser(C::kRows, o.rows - top) - 1), first = blockIdx.z * a.splits * C::kRows + row;
  const int column = blockIdx.y * kMergeColumns + 4 * threadIdx.x, team = threadIdx.z * blockDim.y;
  const Row where(o, kv, top + row);
  wait_for_previous_kernel();

  Merger all{{minus_infinity(), 0}};
  Scaling scaling;
#pragma unroll 1
  for (int split = threadIdx.y * kBatch; split < a.splits; split += blockDim.y * kBatch) {
    // Lane i has the Stats of the batch's split i, and the next lane those of the earlier batches.
    const int count = lesser(kBatch, a.splits - split), at = first + split * C::kRows;
    const float4 own = reinterpret_cast<const float4*>(a.stats)[at + lesser<int>(threadIdx.x, count - 1) * C::kRows];
    float4 parts[kBatch + 1] = {};
    KILN_UNROLL
    for (int i = 0; i < kBatch; i++) {
      if (i < count && column < o.value_size)
        parts[i] = reinterpret_cast<const float4&>(a.sums[(at + i * C::kRows) * C::kValueSize + column]);
    }
    parts[kBatch] = all.sum;
    scaling = Scaling(o, own.z);
    all = Merger::of<kWarpSize>(threadIdx.x < count     ? Stats{own.x, own.y}
                                : threadIdx.x == kBatch ? all.stats
                                                        : Stats{minus_infinity(), 0},
                                scaling);
    KILN_UNROLL
    for (int i = 0; i <= kBatch; i++) all.add(i, parts[i]);
  }
  if (blockDim.y > 1) {
    sums[team + threadIdx.y][threadIdx.x] = all.sum;
    stats[team + threadIdx.y] = all.stats;
    __syncthreads();
    if (threadIdx.y > 0) return;
    all = Merger::of<kWarpSize>(threadIdx.x < blockDim.y ? stats[team + threadIdx.x] : Stats{minus_infinity(), 0},
                                scaling);
#pragma unroll 4
    for (int warp = 0; warp < blockDim.y; warp++) all.add(warp, sums[team + warp][threadIdx.x]);
  }
  if (row != wanted || column >= o.value_size) return;
  const Union whole(all.stats, sink_of(o, where, scaling), scaling);
  const float f = whole.first * whole.normaliser();
  *reinterpret_cast<float4*>(where.in(o.y, kv) + column) = {all.sum.x * f, all.sum.y * f, all.sum.z * f, all.sum.w * f};
}

}  // namespace kiln::gpu::attention
