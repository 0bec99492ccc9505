// The product for many tokens on Hopper. Only wgmma's operand A may come from registers, so the weights are A, decoded
// there, and x is B. Two producer warps keep a ring of each full; the other warps multiply.
#pragma once

#include "arch/warp.cuh"
#include "arch/wgmma.cuh"
#include "kiln/pdl.cuh"
#include "matmul/panel.cuh"
#include "matmul/schedule.cuh"

namespace kiln::gpu {

// One role's place in a ring of stages, each with a full and an empty barrier.
template <int Stages, int Bytes>
struct Ring {
  u32 base, barriers, stage = 0, parity = 0;

  KILN_INLINE u32 data() const { return base + stage * Bytes; }
  KILN_INLINE Barrier full() const { return {barriers + stage * 2 * Barrier::kBytes}; }
  KILN_INLINE Barrier empty() const { return {full().address + Barrier::kBytes}; }
  KILN_INLINE void wait_until_full() const { full().wait(parity); }
  KILN_INLINE void wait_until_empty() const { empty().wait(parity ^ 1); }
  KILN_INLINE void advance() {
    if (++stage == Stages) stage = 0, parity ^= 1;
  }
};

template <class Config>
struct WarpgroupMatmul {
  using Format = typename Config::Format;
  static constexpr bool kInHalves = true;
  static constexpr WarpgroupLayout kLayout{Config::kShape, Strip<Format>::shape()};
  static constexpr int kTokens = kLayout.shape.tokens, kTiles = kLayout.shape.row_tiles, kWarps = kLayout.shape.warps;
  static constexpr int kStageChunks = kLayout.stage_chunks(), kStageSteps = 4 * kStageChunks;
  static constexpr int kSteps = Piece<Format>::kQuads;
  static constexpr int kChunkBytes = kTokens * WarpgroupLayout::kChunkRowBytes;
  static constexpr int kGroupSteps = Config::kGroupSteps;  // decoded while the group before is multiplied
  // Where registers are short, a piece is loaded twice, and the compiler keeps of each load the half that is used.
  static constexpr int kLoadSteps = kSteps / kTiles;
  static_assert(kLayout.bytes() == KILN_SHARED_BYTES);

  using Reader = PanelReader<Format, kWarps * kTiles>;
  using Sums = float[kTiles][kTokens / 8][4];

  const Product& p;
  const Packed& packed;
  const Schedule& schedule;
  Ring<kLayout.shape.x_stages, kLayout.x_stage_bytes()> x;
  Ring<kLayout.shape.w_stages, kLayout.w_stage_bytes()> w;

  // Weights are constant, so they stream while x is still being packed.
  KILN_INLINE void produce_weights() {
    if (p.experts) wait_for_previous_kernel();
    Walk<Config> walk(p, packed, schedule);
    for (Work work; walk.next(work, p, packed, schedule);) {
#pragma unroll 1
      for (int span = work.first_span; span < work.end_span; span++, w.advance()) {
        const PanelCopy<Format, kWarps * kTiles> copy(p, work.batch.matrix, work.first_tile, span);
        w.wait_until_empty();
        copy.start(p, w.data(), w.full());
      }
    }
  }

  KILN_INLINE void produce_activations() {
    constexpr int kRowBytes = WarpgroupLayout::kChunkRowBytes;
    if (p.experts) wait_for_previous_kernel();
    Walk<Config> walk(p, packed, schedule);
    for (Work work; walk.next(work, p, packed, schedule);) {
      const int bytes = work.batch.count * kRowBytes;
      const u8* from =
          packed.image + (i64{work.first_span} * (kSteps / 4) * packed.positions + work.batch.first) * kRowBytes;
      wait_for_previous_kernel();
#pragma unroll 1
      for (int left = (work.end_span - work.first_span) * (kSteps / kStageSteps); left > 0; left--, x.advance()) {
        x.wait_until_empty();
        x.full().arrive_and_expect(kStageChunks * bytes);
        KILN_UNROLL
        for (int i = 0; i < kStageChunks; i++, from += packed.positions * kRowBytes) {
          bulk_copy(x.data() + i * kChunkBytes, from, bytes, x.full());
        }
      }
    }
  }

  // The consumers touch nothing but constants until x has arrived, which is after its producer's wait.
  KILN_INLINE void consume(int warp) {
    if (p.experts) wait_for_previous_kernel();
    Walk<Config> walk(p, packed, schedule);
    for (Work work; walk.next(work, p, packed, schedule);) {
      const Gains<WarpgroupMatmul> gains(p, work.batch.matrix);
      Sums sums = {};
      multiply(sums, work, gains.of_scales, warp);
      wait_for_previous_kernel();
      finish_work<Config>(sums, p, packed, schedule, work, warp, gains.of_sums);
    }
  }

  KILN_INLINE void multiply(Sums& sums, const Work& work, const float (&gains)[2], int warp) {
    const auto release = [](Barrier empty) {
      if (lane_index() == 0) empty.arrive();
    };
    const Reader reader(p, warp * kTiles);
    Barrier previous{}, current{};
#pragma unroll 1
    for (int span = work.first_span; span < work.end_span; span++) {
      Piece<Format> pieces[kTiles][2];
      HalfTile<Format> tiles[kTiles];
      w.wait_until_full();
      u64 operand;
      KILN_UNROLL
      for (int step = 0; step < kSteps; step += kGroupSteps) {
        if (step % kLoadSteps == 0) {
          // f16 weights are multiplied in the registers that they are loaded into, which a running wgmma may still
          // read.
          if (Format::kCoding == Coding::f16) wgmma_wait<0>();
          reader.load(pieces, p, w.data(), span);
          KILN_UNROLL
          for (int r = 0; r < kTiles; r++) tiles[r].prepare(pieces[r], gains);
        }
        u32 a[kGroupSteps * kTiles][4];
        KILN_UNROLL
        for (int i = 0; i < kGroupSteps * kTiles; i++) {
          tiles[i % kTiles].fragment(pieces[i % kTiles], step + i / kTiles, a[i]);
          KILN_UNROLL
          for (u32& word : a[i]) pin(word);
        }
        const bool new_stage = step % kStageSteps == 0;
        if (new_stage) {
          x.wait_until_full();
          operand = swizzled_operand(x.data());
          previous = current, current = x.empty();
          x.advance();
        }
        wgmma_fence();
        KILN_UNROLL
        for (int i = 0; i < kGroupSteps * kTiles; i++) {
          const int k = (step + i / kTiles) % kStageSteps;
          wgmma_f16(sums[i % kTiles], a[i], operand + (k / 4 * kChunkBytes + k % 4 * 32) / 16);
        }
        wgmma_commit();
        wgmma_wait<1>();
        // Only the group just issued still runs, so the stage before is free.
        if (new_stage && (step > 0 || span > work.first_span)) release(previous);
      }
      release(w.empty());
      w.advance();
    }
    wgmma_wait<0>();
    release(current);
    KILN_UNROLL
    for (int i = 0; i < kTiles * kTokens / 2; i++) pin(sums[i % kTiles][i / kTiles / 4][i / kTiles % 4]);
  }
};

template <class Config>
__global__ void __launch_bounds__(WarpgroupMatmul<Config>::kLayout.threads(), 1)
    warpgroup_matmul(const __grid_constant__ Product p, const __grid_constant__ Packed packed,
                     const __grid_constant__ Schedule schedule) {
  using Matmul = WarpgroupMatmul<Config>;
  constexpr WarpgroupLayout kLayout = Matmul::kLayout;
  // Without the shuffle, the compiler derives the base anew from a slow special register inside the loop.
  const u32 base = warp_uniform(shared_address(dynamic_shared())), barriers = base + kLayout.barriers_at();
  const int warp = warp_uniform(threadIdx.x / kWarpSize);
  Matmul matmul{p,
                packed,
                schedule,
                {base, barriers},
                {base + kLayout.w_at(), barriers + 2 * Barrier::kBytes * kLayout.shape.x_stages}};

  if (threadIdx.x < 2 * (kLayout.shape.x_stages + kLayout.shape.w_stages)) {
    Barrier{barriers + threadIdx.x * Barrier::kBytes}.init(threadIdx.x % 2 == 0 ? 1 : Matmul::kWarps);
    fence_barrier_init();
  }
  __syncthreads();
  

  if (warp >= Matmul::kWarps) {
    if constexpr (kLayout.moves_registers()) release_registers<40>();
    if (warp == Matmul::kWarps && lane_index() == 0) matmul.produce_weights();
    if (warp == Matmul::kWarps + 1 && lane_index() == 0) matmul.produce_activations();
  } else {
    if constexpr (kLayout.moves_registers()) claim_registers<232>();
    matmul.consume(warp);
  }
}

}  // namespace kiln::gpu
