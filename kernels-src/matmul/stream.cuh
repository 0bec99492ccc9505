// The product for up to eight tokens, at the speed of memory. Each warp streams one tile's weights, which start moving
// before the previous kernel has ended. Each block converts its share of x into shared memory.
#pragma once

#include "kiln/pdl.cuh"
#include "matmul/math.cuh"
#include "matmul/stream_sums.cuh"

namespace kiln::gpu {

// Every stride-th k-tile of one tile.
struct AlongTile {
  int matrix, tile, first, stride, steps;

  KILN_INLINE TilePosition at(int step) const { return {tile, first + step * stride}; }
};

// Fills `image`, which is [k-tile][token], from `k-tiles` k-tiles of x.
template <class Math>
KILN_INLINE void stage_activations(u8* image, const Product& p, const float* x, int tokens, int first_k_tile,
                                   int k_tiles, int warp) {
  using A = typename Math::Activations;
  constexpr int kVec4s = A::kPiece / 4, kPerWarp = kWarpSize / kVec4s, kStride = StreamGeometry::kWarps * kPerWarp,
                kInFlight = 2;
  const int vec4 = threadIdx.x % kVec4s, count = k_tiles * tokens;
  const int reciprocal = __float2int_ru(__fdividef(65537, tokens));
#pragma unroll 1
  for (int first = warp * kPerWarp; first < count; first += kInFlight * kStride) {
    Item items[kInFlight] = {};
    KILN_UNROLL
    for (int i = 0; i < kInFlight; i++) {
      if (first + i * kStride >= count) break;
      const int index = min(first + i * kStride + int(threadIdx.x) / kVec4s, count - 1);
      const int k_tile = Math::kTokens == 1 ? index : index * reciprocal >> 16;
      items[i].template load<A::kPiece>(p, x + i64{index - k_tile * tokens} * p.x_stride, first_k_tile + k_tile, vec4);
    }
    KILN_UNROLL
    for (int i = 0; i < kInFlight; i++) {
      if (first + i * kStride >= count) break;
      const int index = first + i * kStride + threadIdx.x / kVec4s;
      const Destination to{image + index * A::kTokenBytes, index < count, 0};
      if constexpr (Math::kInHalves) {
        const Range<A::kTop> range(lane_max<kVec4s>(items[i].peak()));
        items[i].scale(range.inverse);
        if (to.valid && vec4 == 0) A::template at<float>(to.bytes, 0, A::kScalesAt) = range.unit;
      }
      A::put(to, vec4, items[i]);
    }
  }
}

// Without tensor cores, each token has sums of its own, and they need all of a multiprocessor's registers.
template <class Math, class Feed>
constexpr int kStreamBlocksPerSm = !Math::kInHalves && Math::kTokens > 1 ? 1 : Feed::kBlocksPerSm;

template <class Math, class Feed>
KILN_INLINE void run_stream_matmul(const Product& p, const StreamGeometry& geometry) {
  using F = typename Math::Format;
  constexpr int kTokenBytes = Math::Activations::kTokenBytes;
  const int warp_k = warp_uniform(threadIdx.y), warp_n = warp_uniform(threadIdx.z), warp = warp_n * blockDim.y + warp_k;
  // Only with f32 sums may a launch have more tokens than a block takes.
  constexpr bool kInGroups = Math::Activations::kTokenBytes == Floats<F::kPiece>::kTokenBytes;
  const int first_slot = kInGroups && !p.experts ? blockIdx.z * Math::kTokens : blockIdx.z;
  const int tokens = Math::kTokens == 1 || p.experts ? 1
                     : kInGroups                     ? min(p.slots - first_slot, Math::kTokens)
                                                     : p.slots;
  const StreamLayout layout{{Strip<F>::kBytes, int(geometry.tiles * blockDim.y), geometry.stages, F::kStagedBytes},
                            kTokenBytes,
                            tokens,
                            geometry.staged_k_tiles,
                            geometry.paired};

  const Expert expert(p, first_slot);
  const int tile = blockIdx.y * geometry.tiles + warp_n, begin = blockIdx.x * geometry.split_k_tiles;
  const int end = min(begin + geometry.split_k_tiles, p.k_tiles), log_stride = 31 - __clz(blockDim.y);
  const int steps =
      warp_n < geometry.tiles && tile < p.tiles ? (end - begin - warp_k + int(blockDim.y) - 1) >> log_stride : 0;
  const AlongTile path{expert.matrix, tile, begin + warp_k, int(blockDim.y), steps};
  Feed feed(p, path, layout.rings, warp);
  if (geometry.paired) Pair::open(layout, geometry.tiles);
  const Gains<Math> gains(p, path.matrix);
  const float* x = x_of_slot(p, first_slot);
  u8* image = dynamic_shared() + layout.x_at();
  Math math;
  F::stage(warp * kWarpSize + threadIdx.x, StreamGeometry::kWarps * kWarpSize);
  wait_for_previous_kernel();

  const int trigger_step = steps - geometry.trigger_steps;
  if (trigger_step < 0) allow_next_kernel();
  int step = 0;
#pragma unroll 1
  for (int first = begin; first < end; first += geometry.staged_k_tiles) {
    if (first > begin) __syncthreads();
    stage_activations<Math>(image, p, x, tokens, first, min(geometry.staged_k_tiles, end - first), warp);
    __syncthreads();
    const int last_step =
        first + geometry.staged_k_tiles < end ? min(step + (geometry.staged_k_tiles >> log_stride), steps) : steps;
    const u8* x_k_tile = image + warp_k * tokens * kTokenBytes;
#pragma unroll 1
    for (; step < last_step; step++, x_k_tile += path.stride * tokens * kTokenBytes) {
      if (step == trigger_step) allow_next_kernel();
      Piece<F> pieces[1][2];
      feed.next(pieces, p, path, step, path.at(step).k_tile);
      math.add(pieces, gains.of_scales, x_k_tile, tokens);
    }
  }
  allow_next_kernel();

  SumTile<1, 1> sums;
  math.collect(sums);
  if (!sum_over_warps(sums[0][0], layout.rings, warp)) return;
  if (geometry.paired && !Pair::sum(sums[0][0], layout)) return;
  if (tile >= p.tiles) return;
  if (geometry.mailboxes && !sum_over_blocks(sums[0][0], geometry, blockIdx.z * p.tiles + tile)) return;
  write_few(sums, p, expert, tile, gains.of_sums, first_slot, tokens);
}

template <class Math, class Feed>
__global__ void __launch_bounds__(kWarpSize* StreamGeometry::kWarps, kStreamBlocksPerSm<Math, Feed>)
    stream_matmul(const Product p, const StreamGeometry geometry) {
  run_stream_matmul<Math, Feed>(p, geometry);
}

}  // namespace kiln::gpu
