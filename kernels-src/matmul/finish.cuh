// From a warp's sums in a many-token kernel to y, by way of other blocks if they share the tile.
#pragma once

#include "arch/warp.cuh"
#include "matmul/epilogue.cuh"
#include "matmul/mailbox.cuh"
#include "matmul/schedule.cuh"

namespace kiln::gpu {

// A round is up to four of a warp's fragments. Each is finished by one of the tile's blocks, which adds the others'
// sums in a fixed order.
template <class Config>
class Finish {
 public:
  static constexpr int kTiles = Config::kShape.row_tiles, kColumns = Config::kShape.tokens / 8;
  static constexpr int kRoundColumns = lesser(kColumns, 4 / kTiles), kRounds = kColumns / kRoundColumns;
  static constexpr int kRoundTokens = 8 * kRoundColumns;
  using Sums = SumTile<kTiles, kColumns>;
  using RoundSums = SumTile<kTiles, kRoundColumns>;

  // The sums have their units.
  static KILN_INLINE void write(Sums& sums, const Product& p, const Packed& packed, const Schedule& schedule,
                                const Work& work, int warp) {
    const int first_tile = work.first_tile + warp * kTiles;
    const bool split = work.first_block < work.last_block;
    const bool plain = work.batch.count == 8 * kColumns && is_plain(p, first_tile, kTiles);
    if (plain && !split) return write_plain(sums, p, work.batch.first, first_tile);

    const Post post{schedule, work, warp};
    if (split) post.send(sums);
      // Registers cannot be indexed, so the loop moves the later sums to the front: that costs less than the
      // instruction cache and the compiler pay for an unrolled one.
#pragma unroll 1
    for (int round = 0; round < kRounds && kRoundTokens * round < work.batch.count; round++) {
      RoundSums front;
      sums.each([&](float sum, auto at) {
        if (at.column < kRoundColumns) {
          front[{at.row, at.column % kRoundColumns, at.half, at.odd}] = sum;
        } else {
          sums[{at.row, (at.column - kRoundColumns) % kColumns, at.half, at.odd}] = sum;
        }
      });
      if (split && post.owner(round) != blockIdx.x) continue;
      if (split) post.receive(front, round);
      const int first = work.batch.first + kRoundTokens * round, tokens = work.batch.count - kRoundTokens * round;
      if (plain) {
        write_plain(front, p, first, first_tile);
        continue;
      }
      const int slot =
          p.experts ? packed.slot_at_position[first + min(lane_index(), tokens - 1)] : first + lane_index();
      write_results(front, p, work.batch.matrix, first_tile, tokens,
                    [&](int token) { return __shfl_sync(kAllLanes, slot, token); });
    }
  }

 private:
  // Each block has a mailbox for each of its fragments.
  struct Post {
    static constexpr int kFragments = kTiles * kRoundColumns;  // of a round
    const Schedule& schedule;
    const Work& work;
    int warp;

    KILN_INLINE int owner(int round) const {
      const int turn = warp + round, blocks = work.last_block - work.first_block + 1;
      return schedule.take_turns ? work.first_block + turn - small_quotient(turn, blocks) * blocks : work.last_block;
    }
    KILN_INLINE float4* box(int block, int round, int fragment) const {
      const int index = (block * Config::kShape.warps + warp) * kRounds + round;
      return static_cast<float4*>(schedule.mailboxes) + (index * kFragments * kWarpSize + lane_index()) +
             fragment * kWarpSize;
    }

    KILN_INLINE void send(const Sums& sums) const {
      KILN_UNROLL
      for (int round = 0; round < kRounds; round++) {
        if (owner(round) == blockIdx.x || kRoundTokens * round >= work.batch.count) continue;
        KILN_UNROLL
        for (int i = 0; i < kFragments; i++)
          send_mail(box(blockIdx.x, round, i), sums[i % kTiles][round * kRoundColumns + i / kTiles]);
      }
    }

    KILN_INLINE void receive(RoundSums& sums, int round) const {
      constexpr int kAtOnce = 2;  // more would cost registers
#pragma unroll 1
      for (int first = work.first_block; first < work.last_block; first += kAtOnce) {
        receive_mail<kAtOnce, kFragments>(
            work.last_block - first, [&](int i) { return box(first + i + (first + i >= blockIdx.x), round, 0); },
            [&](int i, float4 v) { add_to(sums[i % kTiles][i / kTiles], v); });
      }
    }
  };
};

}  // namespace kiln::gpu
