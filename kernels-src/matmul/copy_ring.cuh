// A warp's weights, through a ring of its own that its lanes keep full with cp.async. It answers as a WarpRing does.
#pragma once

#include "matmul/layouts.cuh"
#include "matmul/panel_reader.cuh"

namespace kiln::gpu {

template <class F>
class CopyRing {
 public:
  static constexpr int kBlocksPerSm = 1;

  template <class Path>
  KILN_INLINE CopyRing(const Product& p, const Path& path, const RingLayout& layout, int warp, int /*at_once*/)
      : reader_(p, 0),
        ring_(warp_uniform(shared_address(dynamic_shared()) + layout.ring_at(warp))),
        stages_(layout.stages),
        planned_(plan(p, path, lane_index())) {
#pragma unroll 1
    for (int stage = 0; stage < stages_; stage++) fetch(p, path, stage, stage);
  }

  KILN_INLINE void fill(const Product& /*p*/, int /*steps*/, int /*at_once*/) const {}

  template <class Path>
  KILN_INLINE void next(Piece<F> (&pieces)[1][2], const Product& p, const Path& path, int step, int k_tile) {
    static_assert(RingLayout::kMostCopyStages == 3);
    stages_ == 1 ? wait_for_copies<0>() : stages_ == 2 ? wait_for_copies<1>() : wait_for_copies<2>();
    __syncwarp();
    reader_.load(pieces, p, ring_ + stage_ * kPanelBytes<F, 1>, k_tile);
    __syncwarp();
    const u32 refill = step + stages_;
    if (refill % kWarpSize == 0) planned_ = plan(p, path, refill + lane_index());
    fetch(p, path, refill, stage_);
    if (++stage_ == stages_) stage_ = 0;
  }

 private:
  template <class Path>
  static KILN_INLINE PanelSource<F, 1> plan(const Product& p, const Path& path, int step) {
    const TilePosition place = path.at(step);
    return {p, path.matrix, place.tile, place.k_tile};
  }

  template <class Path>
  KILN_INLINE void fetch(const Product& p, const Path& path, int step, int stage) const {
    const PanelSource<F, 1> source = planned_.of_lane(step % kWarpSize);
    const int bytes = step < path.steps ? source.bytes() : 0;
    const u32 to = ring_ + stage * kPanelBytes<F, 1>;
    if (p.gated) {
      copy<Strip<F>::kBytes>(to, p.weights[0] + source.offset(), bytes);
      copy<Strip<F>::kBytes>(to + Strip<F>::kBytes, p.weights[1] + source.gate().offset(),
                             step < path.steps ? source.gate().bytes() : 0);
    } else {
      copy<kPanelBytes<F, 1>>(to, p.weights[0] + source.offset(), bytes);
    }
    commit_copies();
  }

  template <int MostBytes>
  static KILN_INLINE void copy(u32 to, const u8* from, int bytes) {
    const int own = 16 * lane_index();
    KILN_UNROLL
    for (int at = 0; at < MostBytes; at += 16 * kWarpSize) {
      if (own < bytes - at) start_copy(&in_shared<uint4>(to + own + at), from + own + at);
    }
  }

  PanelReader<F, 1> reader_;
  u32 ring_;
  int stages_, stage_ = 0;
  PanelSource<F, 1> planned_;  // each lane has that of one of 32 steps
};

}  // namespace kiln::gpu
