// The product for up to eight tokens, at the speed of memory. Each warp streams one tile's weights, which start moving
// before the previous kernel has ended. Each block converts its share of x into shared memory.
#pragma once

#include "arch/memory.cuh"
#include "kiln/pdl.cuh"
#include "matmul/epilogue.cuh"
#include "matmul/feed_direct.cuh"
#include "matmul/math.cuh"

namespace kiln::gpu {

// Fills `image`, which is [span][token], from `spans` spans of x.
template <class Math>
KILN_INLINE void stage_activations(u8* image, const Product& p, const float* x, int tokens, int first_span, int spans,
                                   int warp) {
  using A = typename Math::Activations;
  constexpr int kQuads = A::kPiece / 4, kPerWarp = kWarpSize / kQuads, kInFlight = 2;
  const int quad = threadIdx.x % kQuads, count = spans * tokens, stride = blockDim.y * blockDim.z * kPerWarp;
  const int reciprocal = __float2int_ru(__fdividef(65537, tokens));
#pragma unroll 1
  for (int first = warp * kPerWarp; first < count; first += kInFlight * stride) {
    Item items[kInFlight] = {};
    KILN_UNROLL
    for (int i = 0; i < kInFlight; i++) {
      if (first + i * stride >= count) break;
      const int index = min(first + i * stride + int(threadIdx.x) / kQuads, count - 1), span = index * reciprocal >> 16;
      items[i].template load<A::kPiece>(x + i64{index - span * tokens} * p.x_stride, first_span + span, quad, p.columns,
                                        p.x_in_vectors);
    }
    KILN_UNROLL
    for (int i = 0; i < kInFlight; i++) {
      if (first + i * stride >= count) break;
      const int index = first + i * stride + threadIdx.x / kQuads;
      u8* to = index < count ? image + index * A::kTokenBytes : nullptr;
      if constexpr (Math::kInHalves) {
        const Range<A::kTop> range(lane_max<kQuads>(items[i].peak()));
        items[i].scale(range.inverse);
        if (to && quad == 0) A::template at<float>(to, 0, A::kScalesAt) = range.unit;
      }
      A::put(to, quad, items[i]);
    }
  }
}

// Gathers the sums of a tile's warps in the first, and says whether this is that one.
KILN_INLINE bool sum_over_warps(float (&sums)[4], const StreamLayout& layout, int warp) {
  if (blockDim.y == 1) return true;
  const auto place = [&](int of) {
    return reinterpret_cast<float4*>(dynamic_shared() + of * layout.ring_bytes()) + threadIdx.x;
  };
  __syncwarp();
  *place(warp) = make_float4(sums[0], sums[1], sums[2], sums[3]);
  __syncthreads();
  if (threadIdx.y > 0) return false;
#pragma unroll 4
  for (int i = 1; i < blockDim.y; i++) add_to(sums, *place(warp + i));
  return true;
}

// Gathers the sums of a tile's blocks in the last, which starts after the others. No arithmetic gives the NaN that
// marks an empty mailbox, so the sums are their own signal and cost one trip to L2.
KILN_INLINE bool sum_over_blocks(float (&sums)[4], const StreamGeometry& geometry) {
  constexpr u32 kEmpty = 0xffffffff;
  constexpr int kMostSenders = StreamGeometry::kMostSplits - 1;
  const int senders = gridDim.x - 1, tile = (blockIdx.z * gridDim.y + blockIdx.y) * blockDim.z + threadIdx.z;
  if (senders == 0) return true;
  float4* boxes = static_cast<float4*>(geometry.mailboxes) + (tile * senders * kWarpSize + threadIdx.x);
  if (blockIdx.x < senders) {
    store_coherent(boxes + blockIdx.x * kWarpSize, make_float4(sums[0], sums[1], sums[2], sums[3]));
    return false;
  }
  float4 mail[kMostSenders];
  for (u32 highest = kEmpty; highest == kEmpty;) {
    highest = 0;
    KILN_UNROLL
    for (int i = 0; i < kMostSenders; i++)
      mail[i] = i < senders ? load_coherent(boxes + i * kWarpSize) : make_float4(0, 0, 0, 0);
    KILN_UNROLL
    for (const float4& v : mail)
      highest = max(max(highest, max(as_bits(v.x), as_bits(v.y))), max(as_bits(v.z), as_bits(v.w)));
  }
  const float empty = as_float(kEmpty);
  KILN_UNROLL
  for (int i = 0; i < kMostSenders; i++) {
    add_to(sums, mail[i]);
    if (i < senders) boxes[i * kWarpSize] = make_float4(empty, empty, empty, empty);
  }
  return true;
}

template <class Math, class Feed>
__global__ void __launch_bounds__(kWarpSize* StreamGeometry::kMostWarps, Feed::kBlocksPerSm)
    stream_matmul(const Product p, const StreamGeometry geometry) {
  using F = typename Math::Format;
  constexpr int kTokenBytes = Math::Activations::kTokenBytes;
  const int warp_k = warp_uniform(threadIdx.y), warp_n = warp_uniform(threadIdx.z), warp = warp_n * blockDim.y + warp_k;
  const int tokens = p.experts ? 1 : p.slots, first_slot = blockIdx.z;
  const StreamLayout layout{Strip<F>::kBytes, kTokenBytes, int(blockDim.y * blockDim.z),
                            geometry.stages,  tokens,      geometry.staged_spans};

  if (p.experts) wait_for_previous_kernel();
  const int expert = p.experts ? p.experts[first_slot] : 0;
  const bool known = u32(expert) < u32(p.matrices);

  const int tile = blockIdx.y * blockDim.z + warp_n, begin = blockIdx.x * geometry.split_spans;
  const int end = min(begin + geometry.split_spans, p.spans);
  const Course course{warp_uniform(known ? expert : 0), tile, begin + warp_k, int(blockDim.y),
                      tile < p.tiles() ? end : 0};
  Feed feed(p, geometry, layout, course, warp);
  const Gains<Math> gains(p, course.matrix);
  const float* x = p.x + i64{first_slot / p.slots_per_x} * p.x_stride;
  u8* image = dynamic_shared() + layout.x_at();
  wait_for_previous_kernel();

  // The next kernel starts late, so that its first loads fill the gap between the two and hinder none of these.
  const int trigger_span = course.end - geometry.trigger_steps * course.stride;
  if (course.first > trigger_span + course.stride) allow_next_kernel();

  Math math;
#pragma unroll 1
  for (int first = begin; first < end; first += geometry.staged_spans) {
    if (first > begin) __syncthreads();
    stage_activations<Math>(image, p, x, tokens, first, min(geometry.staged_spans, end - first), warp);
    __syncthreads();
    const int last = min(first + geometry.staged_spans, course.end);
    const u8* x_span = image + warp_k * tokens * kTokenBytes;
#pragma unroll 1
    for (int span = first + warp_k; span < last;
         span += course.stride, x_span += course.stride * tokens * kTokenBytes) {
      if (span >= trigger_span) allow_next_kernel();
      Piece<F> pieces[1][2];
      feed.next(pieces, p, course, span);
      math.add(pieces, gains.of_scales, x_span, tokens);
    }
  }
  allow_next_kernel();

  float sums[1][1][4];
  math.collect(sums);
  if (!sum_over_warps(sums[0][0], layout, warp) || 2 * lane_quarter() >= tokens) return;
  if (!sum_over_blocks(sums[0][0], geometry)) return;
  write_results(sums, p, course.matrix, tile, gains.of_sums, tokens, [&](int token) {
    return SlotInfo{known ? 1 : as_float(0x7fffffff), first_slot + token};
  });
}

}  // namespace kiln::gpu
