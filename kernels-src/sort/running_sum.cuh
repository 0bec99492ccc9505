// Sums along long rows, which are cut into parts for the blocks. The order is fixed, and so are the bits.
#pragma once

#include "tile/strided.cuh"

namespace kiln::gpu::view {

struct PartsArguments {
  static constexpr int kHeld = 16;  // elements that a thread loads at once

  Strided y, x;
  RowNumbering rows;
  float* sums;  // [row][part]
  Radix parts;
  int part_length;
};

struct CountArguments {
  Strided a, b;
  i64* count;
};

constexpr GeneralKernel kSumParts{"sums of parts", "sum_parts<>"};
constexpr GeneralKernel kRunningSums{"running sums", "running_sums<>"};
constexpr GeneralKernel kCountEqual{"count of equal elements", "count_equal<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "tile/team.cuh"

namespace kiln::gpu::view {

// A warp has a run of the block's elements. Each lane takes four neighbours at a time.
struct HeldRun {
  static constexpr int kVec4s = PartsArguments::kHeld / 4;
  float4 values[kVec4s];
  int first;

  KILN_INLINE HeldRun(const Row& x, int start)
      : first(start + threadIdx.x / kWarpSize * kWarpSize * PartsArguments::kHeld + threadIdx.x % kWarpSize * 4) {
    KILN_UNROLL
    for (int i = 0; i < kVec4s; i++) values[i] = load_four(x, column(i));
  }
  [[nodiscard]] KILN_INLINE int column(int i) const { return first + i * 4 * kWarpSize; }
};

template <int = 0>
__global__ void __launch_bounds__(kMaxTeam) sum_parts(const PartsArguments a) {
  allow_next_kernel();
  const int start = a.parts.inner(blockIdx.x) * a.part_length;
  Row x = row_at(a.x, a.rows.of(a.parts.outer(blockIdx.x)));
  x.length = lesser(x.length, start + a.part_length);
  wait_for_previous_kernel();
  float sum = 0;
  for (int first = start; first < x.length; first += blockDim.x * PartsArguments::kHeld) {
    const HeldRun run(x, first);
    KILN_UNROLL
    for (const float4& v : run.values) sum += (v.x + v.y) + (v.z + v.w);
  }
  sum = team_sum<0>(sum);
  if (threadIdx.x == 0) a.sums[blockIdx.x] = sum;
}

// With several parts, sum_parts() has run before.
template <int = 0>
__global__ void __launch_bounds__(kMaxTeam) running_sums(const PartsArguments a) {
  __shared__ float of_warps[kWarpSize];
  allow_next_kernel();
  const int part = a.parts.inner(blockIdx.x), lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize;
  const RowIndex at = a.rows.of(a.parts.outer(blockIdx.x));
  wait_for_previous_kernel();

  HeldRun run(row_at(a.x, at), part * a.part_length);
  float carry = 0, of_warp = 0, before[HeldRun::kVec4s];
  for (int earlier = threadIdx.x; earlier < part; earlier += blockDim.x) carry += a.sums[blockIdx.x - part + earlier];
  KILN_UNROLL
  for (int i = 0; i < HeldRun::kVec4s; i++) {
    float4& v = run.values[i];
    v.y += v.x, v.z += v.y, v.w += v.z;
    const float through = lane_scan(v.w), of_earlier_lanes = __shfl_up_sync(kAllLanes, through, 1);
    before[i] = of_warp + (lane > 0 ? of_earlier_lanes : 0);
    of_warp += __shfl_sync(kAllLanes, through, kWarpSize - 1);
  }
  if (blockDim.x > kWarpSize) {
    if (lane == 0) of_warps[warp] = of_warp;
    __syncthreads();
    carry = (part > 0 ? team_sum<0>(carry) : 0) + lane_sum(lane < warp ? of_warps[lane] : 0);
  }
  const Row y = row_at(a.y, at);
  KILN_UNROLL
  for (int i = 0; i < HeldRun::kVec4s; i++) {
    const float4 v = run.values[i];
    const float base = carry + before[i];
    store_four(y, run.column(i), {base + v.x, base + v.y, base + v.z, base + v.w});
  }
}

// One block, since what is counted is a batch's labels.
template <int = 0>
__global__ void __launch_bounds__(kMaxTeam) count_equal(const CountArguments a) {
  allow_next_kernel();
  wait_for_previous_kernel();
  i64 count = 0;
  for (int first = 0; first < a.a.sizes[0]; first += blockDim.x) {
    const int i = first + threadIdx.x;
    count += __syncthreads_count(i < a.a.sizes[0] && a.a.at<int>(i) == a.b.at<int>(i));
  }
  if (threadIdx.x == 0) *a.count = count;
}

}  // namespace kiln::gpu::view
#endif
