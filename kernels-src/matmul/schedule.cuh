// How the blocks of a many-token kernel share its output tiles, and add up those that they split.
#pragma once

#include "arch/memory.cuh"
#include "arch/warp.cuh"
#include "matmul/epilogue.cuh"
#include "matmul/layouts.cuh"
#include "matmul/mailbox.cuh"

namespace kiln::gpu {

struct Work {
  Batch batch;
  int first_tile;  // of the panel
  int first_span, end_span;
  int first_block, last_block;  // that hold the tile's spans
};

// A block's work, in order. Batches vary fastest, so blocks that run together share weights in L2. Of its share of the
// split tiles, a block first does the part that another waits for, and it waits only for blocks that started before it.
template <class Config>
class Walk {
 public:
  // With experts, the routing must be complete.
  KILN_INLINE Walk(const Product& p, const Packed& packed, const Schedule& schedule)
      : batches_(p.experts ? *packed.batch_count : ceil_div(p.slots, kTokens)), next_(blockIdx.x) {
    const int tiles = batches_ * ceil_div(p.tiles, kPanelTiles);
    whole_ = p.experts ? tiles : schedule.whole_tiles;
    begin_ = blockIdx.x * schedule.share;
    end_ = min(begin_ + schedule.share, (tiles - whole_) * p.spans);
  }

  KILN_INLINE bool next(Work& work, const Product& p, const Packed& packed, const Schedule& schedule) {
    u32 tile = next_;
    work.first_span = 0, work.end_span = p.spans, work.first_block = work.last_block = blockIdx.x;
    if (end_ > begin_) {
      const int split_tile = u32(end_ - 1) / p.spans, start = split_tile * p.spans;
      tile = whole_ + split_tile;
      work.first_span = max(begin_ - start, 0), work.end_span = end_ - start;
      work.first_block = u32(start) / schedule.share;
      work.last_block = u32(start + p.spans - 1) / schedule.share;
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
KILN_INLINE void write_batch(float (&sums)[Tiles][Columns][4], const Product& p,
                             SlotInfo (&infos)[ceil_div(Columns, 4)], const Batch& batch, int first_tile,
                             const float (&factors)[2]) {
  constexpr int kRound = lesser(Columns, 4), kRounds = Columns / kRound;
  if (batch.count == 8 * Columns && is_plain(p, first_tile, Tiles)) {
    return write_plain(sums, p, batch.first, first_tile, factors[0], [&](int column, int token) {
      return __shfl_sync(kAllLanes, infos[column / 4].unit, column % 4 * 8 + token);
    });
  }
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
    KILN_UNROLL
    for (int i = 1; i < kRounds; i++) infos[i - 1] = infos[i];
    if (kRounds == 1) break;
  }
}

// Gathers a warp's sums of a split tile in one of its blocks, in a fixed order, and says whether this is that block.
template <class Config, int Tiles, int Columns>
KILN_INLINE bool sum_over_blocks(float (&sums)[Tiles][Columns][4], const Schedule& schedule, const Work& work,
                                 int warp) {
  constexpr int kVectors = Tiles * Columns;
  constexpr bool kByMail = Config::kShape.by_mail();
  constexpr int kWarps = Config::kShape.warps;
  const int senders = work.last_block - work.first_block;
  const int owner = schedule.take_turns ? work.first_block + warp - small_quotient(warp, senders + 1) * (senders + 1)
                                        : work.last_block;
  const auto sender = [&](int i) { return work.first_block + i + (work.first_block + i >= owner); };
  const auto vector = [&](int i) -> float(&)[4] { return sums[i / Columns][i % Columns]; };
  const auto partial = [&](int block) {
    return static_cast<float4*>(schedule.partials) + (block * kWarps + warp) * kVectors * kWarpSize + lane_index();
  };
  const auto flag = [&](int block) -> volatile u32& { return schedule.flags[block * kWarps + warp]; };

  if (blockIdx.x != owner) {
    float4* to = partial(blockIdx.x);
    KILN_UNROLL
    for (int i = 0; i < kVectors; i++, to += kWarpSize) {
      kByMail ? send_mail(to, vector(i))
              : __stcg(to, make_float4(vector(i)[0], vector(i)[1], vector(i)[2], vector(i)[3]));
    }
    if constexpr (!kByMail) {
      fence_gpu();
      __syncwarp();
      if (lane_index() == 0) flag(blockIdx.x) = 1;
    }
    return false;
  }

  if constexpr (kByMail) {
    constexpr int kAtOnce = 3;
#pragma unroll 1
    for (int first = 0; first < senders; first += kAtOnce) {
      receive_mail<kAtOnce * kVectors>(
          [&](int i) {
            return first + i / kVectors < senders ? partial(sender(first + i / kVectors)) + i % kVectors * kWarpSize
                                                  : nullptr;
          },
          [&](int i, float4 v) { add_to(vector(i % kVectors), v); });
    }
  } else {
    for (int i = lane_index(); i < senders; i += kWarpSize) {
      while (flag(sender(i)) == 0) continue;
      flag(sender(i)) = 0;
    }
    fence_gpu();
    __syncwarp();
#pragma unroll 1
    for (int i = 0; i < senders; i++) {
      const float4* from = partial(sender(i));
      KILN_UNROLL
      for (int j = 0; j < kVectors; j++) add_to(vector(j), __ldcg(from + j * kWarpSize));
    }
  }
  __syncwarp();
  return true;
}

template <class Config, int Tiles, int Columns>
KILN_INLINE void finish_work(float (&sums)[Tiles][Columns][4], const Product& p, const Packed& packed,
                             const Schedule& schedule, const Work& work, int warp, const float (&factors)[2]) {
  SlotInfo infos[ceil_div(Columns, 4)];
  KILN_UNROLL
  for (int i = 0; 4 * i < Columns; i++)
    infos[i] = packed.infos[work.batch.first + min(kWarpSize * i + lane_index(), work.batch.count - 1)];
  if (work.first_block < work.last_block && !sum_over_blocks<Config>(sums, schedule, work, warp)) return;
  write_batch(sums, p, infos, work.batch, work.first_tile + warp * Tiles, factors);
}

}  // namespace kiln::gpu
