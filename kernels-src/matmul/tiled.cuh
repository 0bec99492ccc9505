// The product for many tokens on any GPU. A warp's weights are its own, so they go from L2 straight to its registers.
// Only x, which all warps share, passes through shared memory.
#pragma once

#include "kiln/pdl.cuh"
#include "matmul/finish.cuh"
#include "matmul/math.cuh"

namespace kiln::gpu {

template <class Config>
KILN_INLINE void run_tiled_matmul(const Product& p, const Packed& packed, const Schedule& schedule) {
  using Math = typename Config::Math;
  using F = typename Math::Format;
  using A = typename Math::Activations;
  constexpr TiledLayout kLayout{Config::kShape, A::kTokenBytes, F::kStagedBytes};
  constexpr int kTiles = Math::kTiles, kStages = kLayout.shape.x_stages, kStageBytes = kLayout.stage_bytes();
  constexpr int kThreads = kWarpSize * kLayout.shape.warps;
  static_assert(kLayout.bytes() == KILN_SHARED_BYTES && kStages >= 2);

  const int warp = warp_uniform(threadIdx.x / kWarpSize);
  F::stage(threadIdx.x, kThreads);
  wait_for_previous_kernel();
  allow_next_kernel();

  Walk<Config> walk(p, packed, schedule);
  for (Work work; walk.next(work, p, packed, schedule);) {
    const auto stage = [&](int k_tile) {
      return dynamic_shared() + kLayout.at + u32(k_tile - work.first_k_tile) % kStages * kStageBytes;
    };
    const auto fetch_x = [&](int k_tile) {
      const uint4* from =
          reinterpret_cast<const uint4*>(packed.image + A::offset(k_tile, work.batch.first, packed.positions));
      const int units = k_tile < work.end_k_tile ? work.batch.count * (A::kTokenBytes / 16) : 0;
#pragma unroll(kCopiesInFlight)
      for (int i = threadIdx.x; i < units; i += kThreads) start_copy(stage(k_tile) + 16 * i, from + i);
      commit_copies();
    };
    typename Math::Reader reader(p, work, work.first_tile + warp * kTiles);

    __syncthreads();  // the last work's x has been read

    KILN_UNROLL
    for (int i = 0; i < kStages - 1; i++) fetch_x(work.first_k_tile + i);
    const Gains<Math> gains(p, work.batch.matrix);
    Math math;
#pragma unroll 1
    for (int k_tile = work.first_k_tile; k_tile < work.end_k_tile; k_tile++) {
      reader.begin(p, work, k_tile);
      wait_for_copies<kStages - 2>();
      __syncthreads();
      fetch_x(k_tile + kStages - 1);
      math.add(reader.weights(), gains.of_scales, stage(k_tile), Math::kTokens);
    }

    SumTile<kTiles, Math::kColumns> sums;
    math.collect(sums);
    const float* units = units_of(work, packed);
    apply_units(sums, gains.of_sums, [&](int n, int token) { return units[min(8 * n + token, work.batch.count - 1)]; });
    Finish<Config>::write(sums, p, packed, schedule, work, warp);
  }
}

template <class Config>
__global__ void __launch_bounds__(kWarpSize* Config::kShape.warps, Config::kBlocksPerSm)
    tiled_matmul(const Product p, const Packed packed, const Schedule schedule) {
  run_tiled_matmul<Config>(p, packed, schedule);
}

}  // namespace kiln::gpu
