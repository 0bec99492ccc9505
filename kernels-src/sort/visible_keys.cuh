// Lists the keys that each row of a mask shows. A block takes a row, and each warp a stretch of it, which it first
// counts.
#pragma once

#include "tile/strided.cuh"

namespace kiln::gpu::view {

struct VisibleKeysArguments {
  Strided cells, biases, mask;
  const int* cell_of_key;
  int stretch;  // a multiple of the warp's size
};

constexpr GeneralKernel kVisibleKeys{"list of visible keys", "visible_keys<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "tile/team.cuh"

namespace kiln::gpu::view {

template <int = 0>
__global__ void __launch_bounds__(kMaxTeam, 1) visible_keys(const VisibleKeysArguments a) {
  constexpr u16 kHidden = 0xfc00;
  constexpr int kBatch = 16;
  __shared__ int counts[kWarpSize];
  allow_next_kernel();
  const int warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize, room = a.cells.sizes[0];
  const int start = warp * a.stretch, end = lesser(start + a.stretch, a.mask.sizes[0]);
  const u16* const mask = &a.mask.at<u16>(0, blockIdx.x);
  int* const cells = &a.cells.at<int>(0, blockIdx.x);
  u16* const biases = &a.biases.at<u16>(0, blockIdx.x);
  const auto each_key = [&](const auto& visit) {
#pragma unroll 1
    for (int first = start; first < end; first += kBatch * kWarpSize) {
      const int key = first + lane;
      u16 loaded[kBatch];
      KILN_UNROLL
      for (int i = 0; i < kBatch; i++) loaded[i] = key + i * kWarpSize < end ? mask[key + i * kWarpSize] : kHidden;
      KILN_UNROLL
      for (int i = 0; i < kBatch; i++) visit(key + i * kWarpSize, loaded[i]);
    }
  };
  wait_for_previous_kernel();

  int own = 0;
  each_key([&](int, u16 bias) { own += bias != kHidden; });
  own = lane_sum(own);
  if (lane == 0) counts[warp] = own;
  __syncthreads();
  int before = lane_sum(lane < warp ? counts[lane] : 0);
  each_key([&](int key, u16 bias) {
    const u32 shown = __ballot_sync(kAllLanes, bias != kHidden);
    const int place = before + __popc(shown & ((1U << lane) - 1));
    if (bias != kHidden && place < room) cells[place] = key, biases[place] = bias;
    before += __popc(shown);
  });

  const int count = lane_sum(counts[lane]);
  for (int place = count + threadIdx.x; place < room; place += blockDim.x) cells[place] = -1, biases[place] = kHidden;
  if (a.cell_of_key == nullptr) return;
  __syncthreads();
  for (int place = threadIdx.x; place < lesser(count, room); place += blockDim.x)
    cells[place] = a.cell_of_key[cells[place]];
}

}  // namespace kiln::gpu::view
#endif
