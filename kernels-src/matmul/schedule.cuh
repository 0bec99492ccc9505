// How the blocks of a many-token kernel share its output tiles, and add up those that they split.
#pragma once

#include "arch/memory.cuh"
#include "arch/warp.cuh"
#include "matmul/epilogue.cuh"
#include "matmul/layouts.cuh"

namespace kiln::gpu {

struct Work {
  Batch batch;
  int first_tile;  // of the panel
  int first_span, end_span;
  int first_helper;  // blocks from this one up to this block hold the earlier spans
};

// A block's work, in order. Batches vary fastest, so blocks that run together share weights in L2. Of its share of the
// split tiles, a block first does the part that another waits for, and it waits only for blocks that started before it.
template <class Config>
class Walk {
 public:
  // With experts, the routing must be complete.
  KILN_INLINE Walk(const Product& p, const Packed& packed, const Schedule& schedule)
      : batches_(p.experts ? *packed.batch_count : ceil_div(p.slots, kTokens)), next_(blockIdx.x) {
    const int tiles = batches_ * ceil_div(p.tiles(), kPanelTiles);
    whole_ = p.experts ? tiles : schedule.whole_tiles;
    begin_ = blockIdx.x * schedule.share;
    end_ = min(begin_ + schedule.share, (tiles - whole_) * p.spans);
  }

  KILN_INLINE bool next(Work& work, const Product& p, const Packed& packed, const Schedule& schedule) {
    u32 tile = next_;
    work.first_span = 0, work.end_span = p.spans, work.first_helper = blockIdx.x;
    if (end_ > begin_) {
      const int split_tile = u32(end_ - 1) / p.spans, start = split_tile * p.spans;
      tile = whole_ + split_tile;
      work.first_span = max(begin_ - start, 0), work.end_span = end_ - start;
      work.first_helper = u32(start) / schedule.share;
      end_ = start;
    } else if (next_ < whole_) {
      next_ += gridDim.x;
    } else {
      return false;
    }
    const int batch = tile % batches_;
    work.batch = p.experts ? packed.batches[batch] : Batch{0, batch * kTokens, min(kTokens, p.slots - batch * kTokens)};
    work.first_tile = tile / batches_ * kPanelTiles;
    return true;
  }

 private:
  static constexpr int kTokens = Config::kShape.tokens, kPanelTiles = Config::kShape.panel_tiles();
  int batches_, next_, whole_, begin_, end_;
};

// Writes 32 tokens at a time. Registers cannot be indexed, so the loop moves the later sums to the front: that costs
// less than the instruction cache and the compiler pay for an unrolled one.
template <int Tiles, int Columns>
KILN_INLINE void write_batch(float (&sums)[Tiles][Columns][4], const Product& p, const Packed& packed,
                             const Batch& batch, int first_tile, const float (&factors)[2]) {
  constexpr int kRound = lesser(Columns, 4), kRounds = Columns / kRound;
  SlotInfo infos[kRounds];
  KILN_UNROLL
  for (int i = 0; i < kRounds; i++)
    infos[i] = packed.infos[batch.first + min(kWarpSize * i + lane_index(), batch.count - 1)];
#pragma unroll 1
  for (int left = batch.count; left > 0; left -= 8 * kRound) {
    float front[Tiles][kRound][4];
    KILN_UNROLL
    for (int i = 0; i < Tiles * Columns * 4; i++) {
      const int r = i % Tiles, e = i / Tiles % 4, n = i / Tiles / 4;
      (n < kRound ? front[r][n % kRound][e] : sums[r][(n + Columns - kRound) % Columns][e]) = sums[r][n][e];
    }
    write_results(front, p, batch.matrix, first_tile, factors, left, [&](int token) {
      return SlotInfo{__shfl_sync(kAllLanes, infos[0].unit, token), __shfl_sync(kAllLanes, infos[0].slot, token)};
    });
    if (kRounds == 1) break;
    KILN_UNROLL
    for (int i = 1; i < kRounds; i++) infos[i - 1] = infos[i];
  }
}

// Hands a warp's sums to the block that ends the tile or, in that block, adds the others' in order and writes y.
template <class Config, int Tiles, int Columns>
KILN_INLINE void finish_work(float (&sums)[Tiles][Columns][4], const Product& p, const Packed& packed,
                             const Schedule& schedule, const Work& work, int warp, const float (&factors)[2]) {
  constexpr int kWarps = Config::kShape.warps, kVectors = Tiles * Columns;
  const auto partial = [&](int block) {
    return static_cast<float4*>(schedule.partials) + (block * kWarps + warp) * kVectors * kWarpSize + lane_index();
  };
  const auto flag = [&](int block) -> volatile u32& { return schedule.flags[block * kWarps + warp]; };

  if (work.end_span < p.spans) {
    float4* to = partial(blockIdx.x);
    KILN_UNROLL
    for (int i = 0; i < kVectors; i++) {
      const float(&s)[4] = sums[i / Columns][i % Columns];
      __stcg(to + i * kWarpSize, make_float4(s[0], s[1], s[2], s[3]));
    }
    __threadfence();
    __syncwarp();
    if (lane_index() == 0) flag(blockIdx.x) = 1;
    return;
  }

  if (work.first_helper < blockIdx.x) {
    for (int block = work.first_helper + lane_index(); block < blockIdx.x; block += kWarpSize) {
      while (flag(block) == 0) continue;
      flag(block) = 0;
    }
    __threadfence();
    __syncwarp();
#pragma unroll(kVectors <= 4 ? 4 : 1)
    for (int block = work.first_helper; block < blockIdx.x; block++) {
      const float4* from = partial(block);
      KILN_UNROLL
      for (int i = 0; i < kVectors; i++) add_to(sums[i / Columns][i % Columns], __ldcg(from + i * kWarpSize));
    }
  }
  write_batch(sums, p, packed, work.batch, work.first_tile + warp * Tiles, factors);
}

}  // namespace kiln::gpu
