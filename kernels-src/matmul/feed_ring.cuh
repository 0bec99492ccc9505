// A warp's weights, through a ring of its own that the bulk copy engine keeps full.
#pragma once

#include "matmul/feed_direct.cuh"
#include "matmul/panel.cuh"

namespace kiln::gpu {

template <class F>
class RingFeed {
 public:
  // The next launch fits beside this one, and fills its rings while this one ends.
  static constexpr int kBlocksPerSm = 2;

  KILN_INLINE RingFeed(const Product& p, const StreamGeometry& geometry, const StreamLayout& layout,
                       const Course& course, int warp)
      : source_(p, course.matrix, course.tile, course.first, course.stride),
        reader_(p, 0),
        ring_(warp_uniform(shared_address(dynamic_shared()) + warp * layout.ring_bytes())),
        barriers_(warp_uniform(shared_address(dynamic_shared()) + layout.barriers_at() +
                               warp * layout.stages * Barrier::kBytes)),
        stages_(layout.stages) {
    if (lane_index() < stages_) full(lane_index()).init(1);
    fence_barrier_init();
    __syncwarp();
    int span = course.first;
#pragma unroll 1
    for (int i = 0; i < stages_ && span < course.end; i++, span += course.stride) fetch(p, span, i);
#pragma unroll 1
    for (int i = 0; i < geometry.l2_steps && span < course.end && span != p.short_span; i++, span += course.stride) {
      if (elect_one()) source_.prefetch(p, i);
    }
  }

  KILN_INLINE void next(Piece<F> (&pieces)[1][2], const Product& p, const Course& course, int span) {
    full(stage_).wait(parity_);
    reader_.load(pieces, p, ring_ + stage_ * kPanelBytes<F, 1>, span);
    if (const int refill = span + stages_ * course.stride; refill < course.end) {
      fence_async_proxy();  // or the refill can overtake the loads above
      __syncwarp();
      fetch(p, refill, stage_);
    }
    if (++stage_ == stages_) stage_ = 0, parity_ ^= 1;
  }

 private:
  KILN_INLINE Barrier full(int stage) const { return {barriers_ + stage * Barrier::kBytes}; }
  KILN_INLINE void fetch(const Product& p, int span, int stage) {
    if (elect_one()) source_.fetch(p, span, ring_ + stage * kPanelBytes<F, 1>, full(stage));
    source_.advance();
  }

  PanelSource<F, 1> source_;
  PanelReader<F, 1> reader_;
  u32 ring_, barriers_, parity_ = 0;
  int stages_, stage_ = 0;
};

}  // namespace kiln::gpu
