// From a warp's sums in a many-token kernel to y, by way of other blocks if they share the tile.
#pragma once

#include "arch/warp.cuh"
#include "matmul/epilogue.cuh"
#include "matmul/mailbox.cuh"
#include "matmul/packed_gate.cuh"
#include "matmul/schedule.cuh"

namespace kiln::gpu {

// A round is up to four of a warp's fragments. Each is finished by one of the tile's blocks, which adds the others'
// sums in a fixed order.
template <class Config, bool MayPackY = false>
class Finish {
 public:
  static constexpr int kTiles = Config::kShape.row_tiles, kColumns = Config::kShape.tokens / 8;
  static constexpr int kRoundColumns = lesser(kColumns, 4 / kTiles), kRounds = kColumns / kRoundColumns;
  static constexpr int kRoundTokens = 8 * kRoundColumns;
  using Sums = SumTile<kTiles, kColumns>;
  using RoundSums = SumTile<kTiles, kRoundColumns>;

  // The sums have their units, which a y that is packed needs once more.
  static KILN_INLINE void write(Sums& sums, const Product& p, const Packed& packed, const Schedule& schedule,
                                const Work& work, int warp, u32 units = 0) {
    const int first_tile = work.first_tile + warp * kTiles;
    const bool split = work.first_block < work.last_block;
    const bool packs_y = MayPackY && packed.y.image;
    if (p.bare && (!p.experts || packs_y) && !split) {
      const RegularResults results(sums, p, first_tile, work.batch.count, SlotsFrom{work.batch.first});
      if (p.gated) {
        apply_gate(sums, p);
        return packs_y ? write_packed(sums, p, packed.y, units, first_tile, work.batch.first, work.batch.count)
                       : results.write_tops();
      }
      results.add_residual();
      return results.write_pairs();
    }

    const Post post{schedule, work, warp};
    if (split) post.send(sums);
    RoundSums own;  // in the first round's registers
    own.each([&](float& sum, auto at) { sum = sums[{at.row, at.column, at.half, at.odd}]; });
    // The instruction cache and the compiler would pay dearly for an unrolled loop.
#pragma unroll 1
    for (int round = 0; round < kRounds && kRoundTokens * round < work.batch.count; round++) {
      if (split && post.owner(round) != blockIdx.x) continue;
      const int first = work.batch.first + kRoundTokens * round, tokens = work.batch.count - kRoundTokens * round;
      const int slot =
          p.experts ? packed.slot_at_position[first + min(lane_index(), tokens - 1)] : first + lane_index();
      const auto slot_of = [=](int token) { return __shfl_sync(kAllLanes, slot, token); };
      if (kRounds > 1 && round > 0) take<lesser(1, kRounds - 1), kRounds>(own, sums, round);
      const RegularResults results(own, p, first_tile, tokens, slot_of);
      if (p.regular) results.add_residual();  // while the mail is on its way
      if (split) post.receive(own, round);
      apply_last_steps(own, p, work.batch.matrix, first_tile, first, tokens);
      if (packs_y) {
        write_packed(own, p, packed.y, units + sizeof(float) * kRoundTokens * round, first_tile, first, tokens);
      } else if (p.regular) {
        results.write();
      } else {
        write_irregular(own, p, first_tile, tokens, slot_of);
      }
    }
  }

 private:
  // Registers cannot be indexed, so this branches to the round's moves.
  template <int First, int End>
  static KILN_INLINE void take(RoundSums& own, const Sums& sums, int round) {
    if constexpr (End - First > 1) {
      constexpr int kMiddle = (First + End) / 2;
      round < kMiddle ? take<First, kMiddle>(own, sums, round) : take<kMiddle, End>(own, sums, round);
    } else {
      own.each([&](float& sum, auto at) {
        sum = as_float(kept(as_bits(sums[at.row][First * kRoundColumns + at.column][2 * at.half + at.odd])));
      });
    }
  }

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
      constexpr int kAtOnce = kTiles > 1 && kRounds > 4 ? 1 : 2;  // more would cost registers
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
