// How the few-token kernel adds up a tile's sums when several warps or blocks split k. Each step is in a fixed order,
// and says whether this warp goes on with the total.
#pragma once

#include "matmul/layouts.cuh"
#include "matmul/mailbox.cuh"

#if KILN_HAS_CLUSTER
#include "arch/cluster.cuh"
#endif

namespace kiln::gpu {

KILN_INLINE bool sum_over_warps(float (&sums)[4], const RingLayout& rings, int warp) {
  if (blockDim.y == 1) return warp < rings.warps;
  const auto place = [&](int of) {
    return reinterpret_cast<float4*>(dynamic_shared() + rings.ring_at(of)) + threadIdx.x;
  };
  __syncwarp();
  if (warp < rings.warps) *place(warp) = make_float4(sums[0], sums[1], sums[2], sums[3]);
  __syncthreads();
  if (threadIdx.y > 0 || warp >= rings.warps) return false;
#pragma unroll 1
  for (int i = 1; i < blockDim.y; i++) add_to(sums, *place(warp + i));
  return true;
}

KILN_INLINE bool sum_over_blocks(float (&sums)[4], const StreamGeometry& geometry, int tile) {
  const int senders = gridDim.x - 1, owner = geometry.take_turns ? threadIdx.z % gridDim.x : senders;
  float4* boxes = static_cast<float4*>(geometry.mailboxes) + (tile * senders * kWarpSize + threadIdx.x);
  if (blockIdx.x != owner) {
    send_mail(boxes + (blockIdx.x - (blockIdx.x > owner)) * kWarpSize, sums);
    return false;
  }
  receive_mail<StreamGeometry::kMostSplits - 1, 1>(
      senders, [&](int i) { return boxes + i * kWarpSize; }, [&](int, float4 v) { add_to(sums, v); });
  return true;
}

// Two blocks that are a cluster meet in shared memory, which saves a microsecond. Larger clusters do not spread over
// all multiprocessors. Each block finishes every other tile.
struct Pair {
#if KILN_HAS_CLUSTER
  static KILN_INLINE void open(const StreamLayout& layout, int tiles) {
    if (threadIdx.x + threadIdx.y + threadIdx.z == 0) {
      full(layout).init(1);
      full(layout).arrive_and_expect((tiles + 1 - blockIdx.x) / 2 * kWarpSize * sizeof(float4));
      fence_barrier_init();
    }
    __syncwarp();
    cluster_arrive();
  }

  static KILN_INLINE bool sum(float (&sums)[4], const StreamLayout& layout) {
    float4* inbox =
        reinterpret_cast<float4*>(dynamic_shared() + layout.inbox_at()) + threadIdx.z / 2 * kWarpSize + threadIdx.x;
    cluster_wait();
    if (threadIdx.z % 2 != blockIdx.x) {
      send_to_block(blockIdx.x ^ 1, shared_address(inbox), make_float4(sums[0], sums[1], sums[2], sums[3]),
                    full(layout));
      return false;
    }
    full(layout).wait(0);
    add_to(sums, *inbox);
    return true;
  }

  static KILN_INLINE Barrier full(const StreamLayout& layout) {
    return {shared_address(dynamic_shared()) + layout.rings.bytes()};
  }
#else
  static KILN_INLINE void open(const StreamLayout&, int) {}
  static KILN_INLINE bool sum(float (&)[4], const StreamLayout&) { return true; }
#endif
};

}  // namespace kiln::gpu
