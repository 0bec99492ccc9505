// The product for many tokens on Hopper. Only wgmma's operand A may come from registers, so the weights are A, decoded
// there, and x is B. One warp deals out the jobs and fetches their weights, one fetches x, and the others multiply.
#pragma once

#include "arch/warp.cuh"
#include "arch/wgmma.cuh"
#include "kiln/pdl.cuh"
#include "matmul/finish.cuh"
#include "matmul/panel.cuh"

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
  static constexpr WarpgroupLayout kLayout{Config::kShape, Strip<Format>::shape(), Format::kStagedBytes};
  static constexpr int kTokens = kLayout.shape.tokens, kTiles = kLayout.shape.row_tiles, kWarps = kLayout.shape.warps;
  static constexpr int kStageChunks = kLayout.stage_chunks(), kStageSteps = 4 * kStageChunks;
  static constexpr int kSteps = Piece<Format>::kVec4s;
  static constexpr int kChunkBytes = kTokens * WarpgroupLayout::kChunkRowBytes;
  static constexpr int kGroupSteps = Config::kGroupSteps;  // decoded while the group before is multiplied
  // Where registers are short, a piece is loaded twice, and the compiler keeps of each load the half that is used.
  static constexpr int kLoadSteps = kSteps / kTiles;
  static constexpr bool kLoadAhead = kTiles == 1;  // a k-tile is loaded while the last of the one before is multiplied
  // With few tokens, the pass that packs x would wait behind a ring that is filled at once.
  static constexpr int kStagesAtOnce = kTokens <= 32 ? 2 : kLayout.shape.w_stages;
  static_assert(kLayout.bytes() <= KILN_SHARED_BYTES);

  using Reader = PanelReader<Format, kWarps * kTiles>;
  using Sums = SumTile<kTiles, kTokens / 8>;

  // In shared memory, which spares the consumers' registers.
  struct Job {
    Work work;  // no k-tiles: there is no more
    Gains<WarpgroupMatmul> gains;

    alignas(16) float units[kTokens];  // these come with the first stage of x
  };
  static_assert(sizeof(Job) == kLayout.job_bytes());

  const Products& products;
  const Product& p;  // the first, for what all have in common
  const Packed& packed;
  const Schedule& schedule;
  Ring<kLayout.shape.x_stages, kLayout.x_stage_bytes()> x;
  Ring<kLayout.shape.w_stages, kLayout.w_stage_bytes()> w;

  Ring<WarpgroupLayout::kJobStages, sizeof(Job)> jobs;

  // Weights are constant, so they stream while x is still being packed.
  KILN_INLINE void produce_weights() {
    if (p.experts && !p.routed_early) wait_for_previous_kernel();
    Walk<Config> walk(p, packed, schedule);
    int started = 0;
    for (Work work; walk.next(work, p, packed, schedule);) {
      const Product& part = products.parts[work.part];
      const Gains<WarpgroupMatmul> gains(part, work.batch.matrix);
      Job& job = empty_job();
      job.work = work, job.gains = gains;
      publish_job();
#pragma unroll 1
      for (int k_tile = work.first_k_tile; k_tile < work.end_k_tile; k_tile++, w.advance()) {
        const PanelCopy<Format, kWarps * kTiles> copy(part, work.batch.matrix, work.first_tile, k_tile);
        w.wait_until_empty();
        if (kStagesAtOnce < kLayout.shape.w_stages && started < kLayout.shape.w_stages && started++ >= kStagesAtOnce)
          Barrier{w.full().address - kStagesAtOnce * 2 * Barrier::kBytes}.wait(0);
        copy.start(part, w.data(), w.full());
      }
    }
    empty_job().work.end_k_tile = 0;
    publish_job();
  }

  KILN_INLINE void produce_activations() {
    constexpr int kRowBytes = WarpgroupLayout::kChunkRowBytes;
    for (; full_job().work.end_k_tile > 0; jobs.advance()) {
      const Job& job = in_shared<Job>(jobs.data());
      const Work work = job.work;
      const int bytes = work.batch.count * kRowBytes;
      const u8* from =
          packed.image + (i64{work.first_k_tile} * (kSteps / 4) * packed.positions + work.batch.first) * kRowBytes;
      const float* units = units_of(work, packed);
      int unit_bytes = round_up(4 * work.batch.count, 16);
      wait_for_previous_kernel();
#pragma unroll 1
      for (int left = (work.end_k_tile - work.first_k_tile) * (kSteps / kStageSteps); left > 0; left--, x.advance()) {
        x.wait_until_empty();
        x.full().arrive_and_expect(kStageChunks * bytes + unit_bytes);
        KILN_UNROLL
        for (int i = 0; i < kStageChunks; i++, from += packed.positions * kRowBytes) {
          bulk_copy(x.data() + i * kChunkBytes, from, bytes, x.full());
        }
        if (unit_bytes > 0) bulk_copy(shared_address(job.units), units, unit_bytes, x.full());
        unit_bytes = 0;
      }
    }
    wait_for_previous_kernel();  // also with no job at all, or the next kernel could overtake that one
  }

  // What the pass would have done, for the consumers to do while their first x arrives.
  KILN_INLINE void zero_skipped_slots(int warp) const {
    wait_for_previous_kernel();
#pragma unroll 1
    for (int slot = blockIdx.x * kWarps + warp; slot < p.slots; slot += gridDim.x * kWarps) {
      if (p.experts[slot] != p.kNoExpert) continue;
#pragma unroll 1
      for (int row = lane_index(); row < p.rows; row += kWarpSize) p.y[i64{slot} * p.y_stride + row] = 0;
    }
  }

  // The consumers touch nothing but constants until x has arrived, which is after its producer's wait.
  KILN_INLINE void consume(int warp) {
    for (; __any_sync(kAllLanes, full_job().work.end_k_tile > 0); jobs.advance()) {
      const Job& job = in_shared<Job>(jobs.data());
      Sums sums = {};
      multiply(sums, Reader(p, warp * kTiles), job);  // a reader for each job leaves its registers to the epilogue
      wait_for_previous_kernel();
      if (job.work.last) allow_next_kernel();
      const Gains<WarpgroupMatmul> gains = job.gains;
      apply_units(sums, gains.of_sums, [&](int n, int token) { return job.units[8 * n + token]; });
      Work work = job.work;
      work.batch.count = uniform(work.batch.count), work.first_tile = uniform(work.first_tile);
      work.first_block = uniform(work.first_block), work.last_block = uniform(work.last_block);
      Finish<Config, true>::write(sums, products.parts[uniform(work.part)], packed, schedule, work, warp,
                                  shared_address(job.units));
      __syncwarp();
      release(jobs.empty());
    }
  }

 private:
  struct Decoder {
    Piece<Format> pieces[kTiles][2];
    HalfTile<Format> tiles[kTiles];
  };

  // Unlike a shuffle, this gives a uniform register whatever the compiler knows of the control flow before it.
  static KILN_INLINE int uniform(int value) { return __reduce_max_sync(kAllLanes, value); }

  static KILN_INLINE void release(Barrier empty) {
    if (lane_index() == 0) empty.arrive();
  }
  KILN_INLINE Job& empty_job() const {
    jobs.wait_until_empty();
    return in_shared<Job>(jobs.data());
  }
  KILN_INLINE void publish_job() {
    jobs.full().arrive();
    jobs.advance();
  }
  KILN_INLINE const Job& full_job() const {
    jobs.wait_until_full();
    return in_shared<Job>(jobs.data());
  }

  // What the decoder needs from `step` of a k-tile on.
  KILN_INLINE void load(Decoder& decoder, const Reader& reader, const float (&gains)[2], int k_tile, int step) {
    if (step == 0) w.wait_until_full();
    // f16 weights are multiplied in the registers that they are loaded into, which a running wgmma may still read.
    if (Format::kCoding == Coding::f16) wgmma_wait<0>();
    reader.load(decoder.pieces, p, w.data(), k_tile);
    KILN_UNROLL
    for (int r = 0; r < kTiles; r++) decoder.tiles[r].prepare(decoder.pieces[r], gains);
  }

  KILN_INLINE void multiply(Sums& sums, const Reader& reader, const Job& job) {
    const int first_k_tile = uniform(job.work.first_k_tile), end_k_tile = uniform(job.work.end_k_tile);
    const float gains[2] = {job.gains.of_scales[0], job.gains.of_scales[1]};

    Decoder decoder;
    if (kLoadAhead) load(decoder, reader, gains, first_k_tile, 0);
    Barrier previous{}, current{};
#pragma unroll 1
    for (int k_tile = first_k_tile;;) {
      u64 operand;
      KILN_UNROLL
      for (int step = 0; step < kSteps; step += kGroupSteps) {
        if (!kLoadAhead && step % kLoadSteps == 0) load(decoder, reader, gains, k_tile, step);
        u32 a[kGroupSteps * kTiles][4];
        KILN_UNROLL
        for (int i = 0; i < kGroupSteps * kTiles; i++) {
          decoder.tiles[i % kTiles].fragment(decoder.pieces[i % kTiles],
                                             WarpgroupLayout::vec4_at(step + i / kTiles, Format::kPiece), a[i]);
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
        if (step + kGroupSteps == kSteps) {
          // Not before every loaded word has been used: a refill can overtake a load that is only issued.
          __syncwarp();
          release(w.empty());
          w.advance();
          if (kLoadAhead && k_tile + 1 < end_k_tile) load(decoder, reader, gains, k_tile + 1, 0);
        }
        wgmma_wait<1>();
        // Only the group just issued still runs, so the stage before is free.
        if (new_stage && (step > 0 || k_tile > first_k_tile)) release(previous);
      }
      if (++k_tile == end_k_tile) break;
    }
    wgmma_wait<0>();
    release(current);
    sums.each([](float& sum, auto) { pin(sum); });
  }
};

template <class Config>
KILN_INLINE void run_warpgroup_matmul(const Products& products, const Packed& packed, const Schedule& schedule) {
  using Matmul = WarpgroupMatmul<Config>;
  constexpr WarpgroupLayout kLayout = Matmul::kLayout;
  // Without the shuffle, the compiler derives the base anew from a slow special register inside the loop.
  const u32 base = warp_uniform(shared_address(dynamic_shared())), barriers = base + kLayout.barriers_at();
  const int warp = warp_uniform(threadIdx.x / kWarpSize);
  const auto barriers_after = [&](int stages) { return barriers + 2 * Barrier::kBytes * stages; };
  Matmul matmul{products,
                products.parts[0],
                packed,
                schedule,
                {base + kLayout.at, barriers},
                {base + kLayout.w_at(), barriers_after(kLayout.shape.x_stages)},
                {base + kLayout.jobs_at(), barriers_after(kLayout.shape.x_stages + kLayout.shape.w_stages)}};

  if (threadIdx.x < kLayout.barriers()) {
    Barrier{barriers + threadIdx.x * Barrier::kBytes}.init(threadIdx.x % 2 == 0 ? 1 : Matmul::kWarps);
    fence_barrier_init();
  }
  Config::Format::stage(threadIdx.x, kLayout.threads());
  __syncthreads();

  if (warp >= Matmul::kWarps) {
    if constexpr (kLayout.moves_registers()) release_registers<40>();
    if (warp == Matmul::kWarps && lane_index() == 0) matmul.produce_weights();
    if (warp == Matmul::kWarps + 1 && lane_index() == 0) matmul.produce_activations();
  } else {
    if constexpr (kLayout.moves_registers()) claim_registers<232>();
    if (packed.by_previous && matmul.p.skips) matmul.zero_skipped_slots(warp);
    matmul.consume(warp);
  }
}

// `format` counts from Config's.
template <class Config, class... Others>
KILN_INLINE void run_warpgroup_format(const Products& products, const Packed& packed, const Schedule& schedule,
                                      int format) {
  if constexpr (sizeof...(Others) > 0) {
    if (format > 0) return run_warpgroup_format<Others...>(products, packed, schedule, format - 1);
  }
  run_warpgroup_matmul<Config>(products, packed, schedule);
}

// The Others have tiles of the same size.
template <class Config, class... Others>
__global__ void __launch_bounds__(WarpgroupMatmul<Config>::kLayout.register_shares(), 1)
    warpgroup_matmul(const __grid_constant__ Products products, const __grid_constant__ Packed packed,
                     const __grid_constant__ Schedule schedule) {
  const Product& p = products.parts[0];
  const int panel = blockIdx.x * schedule.share / (p.k_tiles * ceil_div(p.slots, Config::kShape.tokens));
  run_warpgroup_format<Config, Others...>(products, packed, schedule, schedule.formats[part_of(panel, schedule)]);
}

}  // namespace kiln::gpu
