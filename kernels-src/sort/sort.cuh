// The order of each row. A block sorts a run of it in shared memory. Then runs are merged, several at a time: each
// entry looks up how many of the others' are greater.
#pragma once

#include "sort/keys.cuh"

namespace kiln::gpu::view {

struct SortArguments {
  static constexpr int kLongestRun = 2 * kMaxTeam, kWays = 4, kMergeThreads = 256;

  Strided y, x;
  RowNumbering rows;
  const u64* from;  // [row][length], in sorted runs
  u64* to;          // null in the last round, which writes y
  int length;
  int run;  // a power of two
  Radix blocks_of_a_row;
  u32 flip;  // all bits to sort upwards
};

constexpr GeneralKernel kSortRuns{"sort of runs", "sort_runs<>"};
constexpr GeneralKernel kMergeRuns{"merge of runs", "merge_runs<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "arch/warp.cuh"

namespace kiln::gpu::view {

KILN_INLINE void put_entry(const SortArguments& a, u32 row, int rank, u64 entry) {
  if (a.to != nullptr) {
    if (rank < a.length) a.to[u64{row} * a.length + rank] = entry;
  } else if (rank < a.y.sizes[0]) {
    const RowIndex at = a.rows.of(row);
    a.y.at<u32>(rank, at.i1, at.i2, at.i3) = column_of(entry);
  }
}

// A bitonic network. A thread has two neighbouring entries, and only exchanges between warps use shared memory.
template <int = 0>
__global__ void __launch_bounds__(kMaxTeam) sort_runs(const SortArguments a) {
  __shared__ ulonglong2 exchanged[2][kMaxTeam];
  allow_next_kernel();
  const u32 row = a.blocks_of_a_row.outer(blockIdx.x), own = threadIdx.x;
  const int first = a.blocks_of_a_row.inner(blockIdx.x) * a.run + 2 * own;
  const Row x = row_at(a.x, a.rows.of(row));
  wait_for_previous_kernel();

  const auto entry = [&](int column) {
    return column < a.length ? entry_of(key_of(load_one(x, column)) ^ a.flip, column) : 0;
  };
  ulonglong2 pair{entry(first), entry(first + 1)};
  int turn = 0;
  for (u32 threads = 1; threads <= blockDim.x; threads *= 2) {
    const bool falls = (own & threads) == 0;
    for (u32 distance = threads / 2; distance > 0; distance /= 2) {
      ulonglong2 other;
      if (distance < kWarpSize) {
        other = {__shfl_xor_sync(kAllLanes, pair.x, distance), __shfl_xor_sync(kAllLanes, pair.y, distance)};
      } else {
        exchanged[turn ^= 1][own] = pair;
        __syncthreads();
        other = exchanged[turn][own ^ distance];
      }
      const bool keeps_greater = falls == ((own & distance) == 0);
      if ((other.x > pair.x) == keeps_greater) pair.x = other.x;
      if ((other.y > pair.y) == keeps_greater) pair.y = other.y;
    }
    if ((pair.y > pair.x) == falls) pair = {pair.y, pair.x};
  }
  put_entry(a, row, first, pair.x);
  put_entry(a, row, first + 1, pair.y);
}

template <int = 0>
__global__ void __launch_bounds__(SortArguments::kMergeThreads) merge_runs(const SortArguments a) {
  constexpr int kWays = SortArguments::kWays;
  allow_next_kernel();
  const u32 row = a.blocks_of_a_row.outer(blockIdx.x);
  const int place = a.blocks_of_a_row.inner(blockIdx.x) * blockDim.x + threadIdx.x;
  const int start = place & -(i64{kWays} * a.run);
  const u64* runs = a.from + u64{row} * a.length + start;
  wait_for_previous_kernel();
  if (place >= a.length) return;

  const u64 entry = runs[place - start];
  const u32 length = a.length - start;
  const u32 own_start = (place - start) & -a.run;
  u32 rank = place - own_start;
  u32 ends[kWays - 1];  // of the entries of each other run that are known to be greater
  KILN_UNROLL
  for (int way = 1; way < kWays; way++) rank -= ends[way - 1] = (own_start + way * a.run) & (kWays * a.run - 1);
  // The steps add up to a whole run.
  for (u32 half = a.run / 2, step = half; step > 0; step = half > 1 ? half / 2 : half, half /= 2) {
    u64 others[kWays - 1];
    KILN_UNROLL
    for (int i = 0; i < kWays - 1; i++) others[i] = ends[i] + step <= length ? runs[ends[i] + step - 1] : 0;
    KILN_UNROLL
    for (int i = 0; i < kWays - 1; i++) ends[i] += others[i] > entry ? step : 0;
  }
  KILN_UNROLL
  for (const u32 end : ends) rank += end;
  put_entry(a, row, rank, entry);
}

}  // namespace kiln::gpu::view
#endif
