// A warp's weights, through a ring of its own that the bulk copy engine keeps full.
#pragma once

#include "matmul/layouts.cuh"
#include "matmul/panel.cuh"

namespace kiln::gpu {

// `path.at(step)` names the tile and k-tile of each step. Each lane works out one of the next 32 copies and issues it
// when its turn comes, which keeps the addresses out of the loop.
template <class F>
class WarpRing {
 public:
  // The next launch fits beside this one, and fills its rings while this one ends.
  static constexpr int kBlocksPerSm = 2;

  template <class Path>
  KILN_INLINE WarpRing(const Product& p, const Path& path, const RingLayout& layout, int warp, int at_once)
      : reader_(p, 0),
        ring_(warp_uniform(shared_address(dynamic_shared()) + layout.ring_at(warp))),
        barriers_(warp_uniform(shared_address(dynamic_shared()) + layout.barriers_at() +
                               warp * layout.stages * Barrier::kBytes)),
        stages_(layout.stages),
        copy_(plan(p, path, lane_index())) {
    const bool has_stage = lane_index() < min(stages_, path.steps);
    if (has_stage) full(lane_index()).init(1);
    fence_barrier_init();
    __syncwarp();
    if (has_stage && lane_index() < at_once) fetch(p, lane_index());
    __syncwarp();
  }

  // Each further stage is asked for when an earlier one has arrived. A multiprocessor's loads wait behind its copies,
  // so a ring that is filled at once holds up the end of the previous kernel, and then x.
  KILN_INLINE void fill(const Product& p, int steps, int at_once) const {
#pragma unroll 1
    for (int stage = at_once; stage < min(stages_, steps); stage++) {
      full(stage - at_once).wait(0);
      if (lane_index() == stage) fetch(p, stage);
      __syncwarp();
    }
  }

  template <class Path>
  KILN_INLINE void next(Piece<F> (&pieces)[1][2], const Product& p, const Path& path, int step, int k_tile) {
    const u32 refill = step + stages_;
    if (refill % kWarpSize == 0) copy_ = plan(p, path, refill + lane_index());
    full(stage_).wait(parity_);
    reader_.load(pieces, p, ring_ + stage_ * kPanelBytes<F, 1>, k_tile);
    if (refill < path.steps) {
      fence_async_proxy();  // or the refill can overtake the loads above
      __syncwarp();
      if (lane_index() == refill % kWarpSize) fetch(p, stage_);
      __syncwarp();
    }
    if (++stage_ == stages_) stage_ = 0, parity_ ^= 1;
  }

 private:
  template <class Path>
  static KILN_INLINE PanelCopy<F, 1> plan(const Product& p, const Path& path, int step) {
    const TilePosition place = path.at(step);
    return {p, path.matrix, place.tile, place.k_tile};
  }
  KILN_INLINE Barrier full(int stage) const { return {barriers_ + stage * Barrier::kBytes}; }
  KILN_INLINE void fetch(const Product& p, int stage) const {
    copy_.start(p, ring_ + stage * kPanelBytes<F, 1>, full(stage));
  }

  PanelReader<F, 1> reader_;
  u32 ring_, barriers_, parity_ = 0;
  int stages_, stage_ = 0;
  PanelCopy<F, 1> copy_;
};

}  // namespace kiln::gpu
