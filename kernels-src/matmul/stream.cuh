// The product for up to 16 tokens, at the speed of memory. Each warp streams one tile's weights, which start moving
// before the previous kernel has ended. Each block converts its share of x into shared memory.
#pragma once

#include "kiln/pdl.cuh"
#include "matmul/stream_stage.cuh"
#include "matmul/stream_sums.cuh"

namespace kiln::gpu {

// Every stride-th k-tile of one tile.
struct AlongTile {
  int matrix, tile, first, stride, steps;

  KILN_INLINE TilePosition at(int step) const { return {tile, first + step * stride}; }
};

// Adds up a tile's sums over the blocks that split k. The squares of a norm go with them, as one more fragment, and
// come out as each token's factor.
template <int Columns>
KILN_INLINE bool sum_with_squares(SumTile<1, Columns>& sums, float (&factors)[4], const Product& p,
                                  const StreamGeometry& geometry, const StreamLayout& layout, bool has_tile) {
  if (!layout.normed) return sum_over_blocks(sums[0], geometry, layout, has_tile);
  const float* squares = reinterpret_cast<const float*>(dynamic_shared() + layout.squares_at());
  float all[Columns + 1][4];
  KILN_UNROLL
  for (int i = 0; i < 4 * Columns; i++) all[i / 4][i % 4] = sums[0][i / 4][i % 4];
  KILN_UNROLL
  for (int i = 0; i < 4; i++) all[Columns][i] = squares[min(i / 2 * 8 + 2 * lane_quarter() + i % 2, layout.tokens - 1)];
  if (!sum_over_blocks(all, geometry, layout, has_tile)) return false;
  KILN_UNROLL
  for (int i = 0; i < 4 * Columns; i++) sums[0][i / 4][i % 4] = all[i / 4][i % 4];
  KILN_UNROLL
  for (int i = 0; i < 2 * Columns; i++) factors[i] = norm_factor(p, all[Columns][i]);
  return true;
}

// `like` has what all parts have in common, in fields that cost no loads.
template <class Math, class Feed>
KILN_INLINE void run_stream_matmul(const Product& p, const Product& like, const StreamGeometry& geometry,
                                   StreamGeometry::Share share) {
  using F = typename Math::Format;
  constexpr int kTokenBytes = Math::Activations::kTokenBytes, kKTile = Strip<F>::kKTile;
  const int warp_k = warp_uniform(threadIdx.y), warp_n = warp_uniform(threadIdx.z), warp = warp_n * blockDim.y + warp_k;
  const int thread = warp * kWarpSize + threadIdx.x, threads = StreamGeometry::kWarps * kWarpSize;
  // Only with f32 sums may a launch have more tokens than a block takes.
  constexpr bool kInGroups = Math::Activations::kTokenBytes == Floats<F::kPiece>::kTokenBytes;
  const int first_slot = kInGroups && !like.experts ? blockIdx.z * Math::kTokens : blockIdx.z;
  const int tokens = Math::kTokens == 1 || like.experts ? 1
                     : kInGroups                        ? min(like.slots - first_slot, Math::kTokens)
                                                        : like.slots;
  const StreamLayout layout{
      {Strip<F>::kBytes, int(geometry.tiles * blockDim.y), share.stages, F::kStagedBytes, Math::kColumns},
      kTokenBytes,
      tokens,
      geometry.staged_k_tiles,
      geometry.paired,
      like.norm.weight != nullptr};

  const Expert expert(like, first_slot);
  const int tile = (blockIdx.y - share.first_group) * geometry.tiles + warp_n;
  const int begin = blockIdx.x * geometry.split_k_tiles, end = min(begin + geometry.split_k_tiles, like.k_tiles);
  const int log_stride = 31 - __clz(blockDim.y);
  const bool has_tile = warp_n < geometry.tiles && tile < p.tiles;
  const int steps = has_tile ? (end - begin - warp_k + int(blockDim.y) - 1) >> log_stride : 0;
  const AlongTile path{expert.matrix, tile, begin + warp_k, int(blockDim.y), steps};
  Feed feed(p, path, layout.rings, warp, geometry.stages_at_once);
  if (geometry.paired) Pair::open(layout, geometry.tiles);
  const Gains<Math> gains(p, path.matrix);
  const Stager<Math> stager(like, layout, first_slot, warp);
  Math math;
  prefetch_norm(like, begin * kKTile, end * kKTile, thread, threads);
  F::stage(thread, threads);
  feed.fill(p, steps, geometry.stages_at_once);
  wait_for_previous_kernel();

  const int trigger_step = steps - geometry.trigger_steps;
  if (trigger_step < 0) allow_next_kernel();
  int step = 0;
#pragma unroll 1
  for (int first = begin; first < end; first += geometry.staged_k_tiles) {
    stager.stage(first, min(geometry.staged_k_tiles, end - first), first == begin);
    const bool is_last = first + geometry.staged_k_tiles >= end;
    const int last_step = is_last ? steps : min(step + (geometry.staged_k_tiles >> log_stride), steps);
    const u8* x_k_tile = dynamic_shared() + layout.x_at() + warp_k * tokens * kTokenBytes;
#pragma unroll 1
    for (; step < last_step; step++, x_k_tile += path.stride * tokens * kTokenBytes) {
      if (step == trigger_step) allow_next_kernel();
      Piece<F> pieces[1][2];
      feed.next(pieces, p, path, step, path.at(step).k_tile);
      math.add(pieces, gains.of_scales, x_k_tile, tokens);
    }
  }
  allow_next_kernel();

  SumTile<1, Math::kColumns> sums;
  math.collect(sums);
  float factors[4] = {1, 1, 1, 1};
  if (!sum_over_warps(sums[0], layout, warp) || !sum_with_squares(sums, factors, like, geometry, layout, has_tile))
    return;
  write_few(sums, p, expert, tile, gains.of_sums, first_slot, tokens,
            [&](int n, int token) { return token % 2 ? factors[2 * n + 1] : factors[2 * n]; });
}

// The share's format counts from Math's.
template <template <class> class Feed, class Math, class... Others>
KILN_INLINE void run_stream_part(const Product& p, const Product& like, const StreamGeometry& geometry,
                                 StreamGeometry::Share share) {
  if constexpr (sizeof...(Others) > 0) {
    if (share.format-- > 0) return run_stream_part<Feed, Others...>(p, like, geometry, share);
  }
  run_stream_matmul<Math, Feed<typename Math::Format>>(p, like, geometry, share);
}

template <template <class> class Feed, class Math, class... Others>
__global__ void __launch_bounds__(kWarpSize* StreamGeometry::kWarps, 1)
    stream_matmul(const KILN_GRID_CONSTANT Products products, const StreamGeometry geometry) {
  int part = 0;
  StreamGeometry::Share share = geometry.shares[0];
  KILN_UNROLL
  for (int i = 1; i < Products::kMost; i++) {
    if (blockIdx.y >= geometry.shares[i].first_group) part = i, share = geometry.shares[i];
  }
  run_stream_part<Feed, Math, Others...>(products.parts[part], products.parts[0], geometry, share);
}

}  // namespace kiln::gpu
