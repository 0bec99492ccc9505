// How the blocks of a many-token kernel share its output tiles.
#pragma once

#include "arch/bits.cuh"
#include "matmul/arguments.cuh"
#include "matmul/layouts.cuh"

namespace kiln::gpu {

struct Work {
  Batch batch;
  int part;
  int first_tile;  // of the panel
  int first_k_tile, end_k_tile;
  int first_block, last_block;  // that hold the tile's k-tiles
  bool last;                    // of this block's
};

KILN_INLINE const float* units_of(const Work& work, const Packed& packed) {
  return packed.units +
         (small_quotient(work.first_k_tile, packed.segment_k_tiles) * packed.positions + work.batch.first);
}

KILN_INLINE int part_of(int panel, const Schedule& schedule) {
  static_assert(Products::kMost == 3);
  return (panel >= schedule.panel_ends[0]) + (panel >= schedule.panel_ends[1]);
}

// A block's work, in order. Batches vary fastest, so blocks that run together share weights in L2. Of its share of the
// split tiles, a block first does the part that another waits for, and it waits only for blocks that started before it.
template <class Config>
class Walk {
 public:
  // With experts, the routing must be complete.
  KILN_INLINE Walk(const Product& p, const Packed& packed, const Schedule& schedule)
      : batches_(p.experts ? *packed.batch_count : ceil_div(p.slots, kTokens)), next_(blockIdx.x) {
    const int tiles = batches_ * schedule.panel_ends[Products::kMost - 1];
    whole_ = p.experts ? tiles : schedule.whole_tiles;
    begin_ = blockIdx.x * schedule.share;
    end_ = min(begin_ + schedule.share, (tiles - whole_) * p.k_tiles);
  }

  KILN_INLINE bool next(Work& work, const Product& p, const Packed& packed, const Schedule& schedule) {
    u32 tile = next_;
    work.first_k_tile = 0, work.end_k_tile = p.k_tiles, work.first_block = work.last_block = blockIdx.x;
    if (end_ > begin_) {
      const int split_tile = u32(end_ - 1) / p.k_tiles, start = split_tile * p.k_tiles;
      tile = whole_ + split_tile;
      work.first_k_tile = max(begin_ - start, 0), work.end_k_tile = end_ - start;
      work.first_block = u32(start) / schedule.share;
      work.last_block = u32(start + p.k_tiles - 1) / schedule.share;
      end_ = start;
    } else if (next_ < whole_) {
      next_ += gridDim.x;
    } else {
      return false;
    }
    const int batch = tile % batches_;
    work.batch = p.experts ? packed.batches[batch] : Batch{0, batch * kTokens, min(kTokens, p.slots - batch * kTokens)};
    const int panel = tile / batches_;
    work.part = part_of(panel, schedule);
    work.first_tile = (panel - (work.part == 0   ? 0
                                : work.part == 1 ? schedule.panel_ends[0]
                                                 : schedule.panel_ends[1])) *
                      kPanelTiles;
    work.last = end_ <= begin_ && next_ >= whole_;
    return true;
  }

 private:
  static constexpr int kTokens = Config::kShape.tokens, kPanelTiles = Config::kShape.panel_tiles();
  int batches_, next_, whole_, begin_, end_;
};

}  // namespace kiln::gpu
