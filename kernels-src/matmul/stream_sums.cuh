// How the few-token kernel adds up a tile's sums when several warps or blocks split k. Each step is in a fixed order,
// and says whether this warp goes on with the total.
#pragma once

#include "matmul/layouts.cuh"
#include "matmul/mailbox.cuh"

#if KILN_HAS_CLUSTER
#include "arch/cluster.cuh"
#endif

namespace kiln::gpu {

KILN_INLINE float4 as_vec4(const float (&sums)[4]) { return make_float4(sums[0], sums[1], sums[2], sums[3]); }

template <int Count>
KILN_INLINE bool sum_over_warps(float (&sums)[Count][4], const StreamLayout& layout, int warp) {
  const RingLayout& rings = layout.rings;
  if (blockDim.y == 1 && !layout.normed) return warp < rings.warps;
  const auto place = [&](int of, int fragment) -> float4& {
    return reinterpret_cast<float4*>(dynamic_shared() + rings.ring_at(of) + fragment * kFragmentBytes)[threadIdx.x];
  };
  __syncwarp();
  KILN_UNROLL
  for (int f = 0; f < Count && warp < rings.warps; f++) place(warp, f) = as_vec4(sums[f]);
  __syncthreads();
  if (threadIdx.y > 0 || warp >= rings.warps) return false;
#pragma unroll 1
  for (int i = 1; i < blockDim.y; i++) {
    KILN_UNROLL
    for (int f = 0; f < Count; f++) add_to(sums[f], place(warp + i, f));
  }
  return true;
}

template <int Count>
KILN_INLINE bool sum_by_mail(float (&sums)[Count][4], const StreamGeometry& geometry) {
  constexpr int kBoxes = Count * kWarpSize, kAtOnce = Count < 3 ? StreamGeometry::kMostSplits - 1 : 4;
  const int senders = gridDim.x - 1, owner = geometry.take_turns ? threadIdx.z % gridDim.x : senders;
  const int tile = (blockIdx.z * gridDim.y + blockIdx.y) * geometry.tiles + threadIdx.z;
  float4* boxes = static_cast<float4*>(geometry.mailboxes) + (tile * senders * kBoxes + threadIdx.x);
  if (blockIdx.x != owner) {
    KILN_UNROLL
    for (int f = 0; f < Count; f++)
      send_mail(boxes + (blockIdx.x - (blockIdx.x > owner)) * kBoxes + f * kWarpSize, sums[f]);
    return false;
  }
#pragma unroll 1
  for (int first = 0; first < senders; first += kAtOnce) {
    receive_mail<kAtOnce, Count>(
        senders - first, [&](int i) { return boxes + (first + i) * kBoxes; },
        [&](int f, float4 v) { add_to(sums[f], v); });
  }
  return true;
}

// Two blocks that are a cluster meet in shared memory, which saves a microsecond. Larger clusters do not spread over
// all multiprocessors. Each block finishes every other tile.
struct Pair {
#if KILN_HAS_CLUSTER
  static KILN_INLINE void open(const StreamLayout& layout, int tiles) {
    if (threadIdx.x + threadIdx.y + threadIdx.z == 0) {
      full(layout).init(1);
      full(layout).arrive_and_expect((tiles + 1 - blockIdx.x) / 2 * (layout.rings.fragments + layout.normed) *
                                     kFragmentBytes);
      fence_barrier_init();
    }
    __syncwarp();
    cluster_arrive();
  }

  template <int Count>
  static KILN_INLINE bool sum(float (&sums)[Count][4], const StreamLayout& layout) {
    float4* inbox = reinterpret_cast<float4*>(dynamic_shared() + layout.inbox_at()) +
                    (threadIdx.z / 2 * Count * kWarpSize + threadIdx.x);
    cluster_wait();
    if (threadIdx.z % 2 != blockIdx.x) {
      KILN_UNROLL
      for (int f = 0; f < Count; f++)
        send_to_block(blockIdx.x ^ 1, shared_address(inbox + f * kWarpSize), as_vec4(sums[f]), full(layout));
      return false;
    }
    full(layout).wait(0);
    KILN_UNROLL
    for (int f = 0; f < Count; f++) add_to(sums[f], inbox[f * kWarpSize]);
    return true;
  }

  static KILN_INLINE Barrier full(const StreamLayout& layout) {
    return {shared_address(dynamic_shared()) + layout.rings.bytes()};
  }
#else
  static KILN_INLINE void open(const StreamLayout&, int) {}
  template <int Count>
  static KILN_INLINE bool sum(float (&)[Count][4], const StreamLayout&) {
    return true;
  }
#endif
};

template <int Count>
KILN_INLINE bool sum_over_blocks(float (&sums)[Count][4], const StreamGeometry& geometry, const StreamLayout& layout,
                                 bool has_tile) {
  if (geometry.paired) return Pair::sum(sums, layout) && has_tile;
  return has_tile && (!geometry.mailboxes || sum_by_mail(sums, geometry));
}

}  // namespace kiln::gpu
