// The product for one token, or for one token an expert. What counts beside the memory's speed is the time between the
// previous kernel's end and the first multiply, and between the last one and the store. So a warp owns k-tiles, not
// tiles: it converts one k-tile of x for itself, without waiting for the others, and takes it through all the block's
// tiles.
#pragma once

#include "kiln/pdl.cuh"
#include "matmul/epilogue.cuh"
#include "matmul/math_fixed.cuh"
#include "matmul/warp_ring.cuh"

namespace kiln::gpu {

// `passes` tiles at one k-tile, then the same at the next. A block's tiles lie a grid apart, so that the whole grid
// reads a few long runs at any time.
struct AcrossTiles {
  int matrix, first_tile, tile_stride, passes, first_k_tile, k_tile_stride, steps;

  KILN_INLINE TilePosition at(int step) const {
    const int round = small_quotient(step, passes);
    return {first_tile + (step - round * passes) * tile_stride, first_k_tile + round * k_tile_stride};
  }
};

// An RMS norm of x. Its weight goes on x, and its division on the sums, so no warp waits for the whole row.
template <class Math>
struct FoldedNorm {
  using Values = typename Math::Values;
  const VectorProducts& products;

  KILN_INLINE void prefetch(int k_tile) const {
    const int column = k_tile * Strip<typename Math::Format>::kKTile + 32 * lane_index();
    if (products.norm_weight && lane_index() < 4 * Math::kVec4sPerLane && column < products.parts[0].columns)
      prefetch_line(products.norm_weight + column);
  }

  // Adds the k-tile's squares to those at `squares`, in the lanes that `keep` them.
  KILN_INLINE void apply(Values& values, int k_tile, u32 squares, bool keep, bool first) const {
    if (!products.norm_weight) return;
    const Values weights = Math::load(products.parts[0], products.norm_weight, k_tile);
    float sum = 0;
    KILN_UNROLL
    for (int i = 0; i < Math::kVec4sPerLane; i++) {
      const float4 v = values.vec4s[i], w = weights.vec4s[i];
      sum += v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w;
      values.vec4s[i] = make_float4(v.x * w.x, v.y * w.y, v.z * w.z, v.w * w.w);
    }
    sum = lane_sum<kWarpSize>(sum);
    float& total = in_shared<float>(squares);
    if (keep) total = first ? sum : total + sum;
  }

  KILN_INLINE float factor(u32 squares, int warps) const {
    if (!products.norm_weight) return 1;
    const int warp = lane_index() % StreamGeometry::kWarps;
    const float sum = lane_sum<StreamGeometry::kWarps>(warp < warps ? in_shared<float>(squares + 4 * warp) : 0);
    return rsqrtf(__fdividef(sum, products.parts[0].columns) + products.norm_epsilon);
  }
};

// The grid is (groups of tiles of each product, slots), and a block is (32, warps along k, warps along the tiles).
template <class F>
KILN_INLINE void run_vector_matmul(const VectorProducts& products, const VectorGeometry& geometry) {
  using Math = FixedMath<F>;
  const int part = (blockIdx.x >= geometry.shares[1].first_block) + (blockIdx.x >= geometry.shares[2].first_block);
  const Product &p = products.parts[part], &common = products.parts[0];
  const VectorGeometry::Share& share = geometry.shares[part];
  const int block = blockIdx.x - share.first_block, warps_k = blockDim.y, warps_n = blockDim.z, slot = blockIdx.y;
  const int warp_k = warp_uniform(threadIdx.y), warp_n = warp_uniform(threadIdx.z), warp = warp_n * warps_k + warp_k;
  const VectorLayout layout{
      {Strip<F>::kBytes, warps_k * warps_n, geometry.stages}, F::kPiece, warps_k, geometry.most_tiles};
  const u32 shared = shared_address(dynamic_shared());

  const Expert expert(common, slot);
  const int tiles = share.tiles - (block + (share.tiles - 1) * share.blocks >= p.tiles);
  const int passes = small_quotient(tiles - warp_n + warps_n - 1, warps_n);
  const AcrossTiles path{expert.matrix,
                         block + warp_n * share.blocks,
                         warps_n * share.blocks,
                         passes,
                         warp_k,
                         warps_k,
                         passes * small_quotient(common.k_tiles - warp_k + warps_k - 1, warps_k)};
  WarpRing<F> ring(p, path, layout.rings, warp);
  Math math(shared + layout.x_at(warp), shared + layout.zeros_at());
  if (warp == 0) in_shared<uint2>(shared + layout.zeros_at() + 8 * lane_index()) = make_uint2(0, 0);
  const FoldedNorm<Math> norm{products};
  norm.prefetch(warp_k);
  __syncthreads();

  // A tile's sums are [row][warp along k]. The first two lanes of a quad keep its two rows.
  const u32 own_sum = kept(shared + layout.sums_at(warp_n) +
                           ((2 * lane_row() + lane_quarter() % 2) * layout.sums_stride() + warp_k) * 4);
  const int sums_step = layout.sums_at(warps_n) - layout.sums_at(0), trigger_step = path.steps - geometry.trigger_steps;
  wait_for_previous_kernel();
  if (trigger_step < 0) allow_next_kernel();

#pragma unroll 1
  for (int step = 0, k_tile = warp_k; step < path.steps; k_tile += warps_k) {
    typename Math::Values values = Math::load(common, x_of_slot(common, slot), k_tile);
    norm.apply(values, k_tile, own_sum - layout.kSquaresBytes, threadIdx.x + threadIdx.z == 0, step == 0);
    math.put(values);
#pragma unroll 1
    for (int pass = 0; pass < passes; pass++, step++) {
      if (step == trigger_step) allow_next_kernel();
      Piece<F> pieces[1][2];
      ring.next(pieces, p, path, step, k_tile);
      const float2 part = math.multiply(pieces[0]);
      const bool bottom = lane_quarter() % 2;
      float sum = (bottom ? part.y : part.x) + __shfl_xor_sync(kAllLanes, bottom ? part.x : part.y, 1);
      sum += __shfl_xor_sync(kAllLanes, sum, 2);
      float& total = in_shared<float>(own_sum + pass * sums_step);
      if (lane_quarter() < 2) total = fmaf(sum, math.unit(), k_tile == warp_k ? 0 : total);
    }
    __syncwarp();
  }
  allow_next_kernel();

  __syncthreads();
#pragma unroll 1
  for (int i = warp; i < tiles; i += warps_k * warps_n) {
    SumTile<1, 1> sums = {};
    KILN_UNROLL
    for (int h = 0; h < 2; h++) {
      const u32 row = shared + layout.sums_at(i) + (2 * lane_row() + h) * layout.sums_stride() * 4;
      KILN_UNROLL
      for (int k = lane_quarter(), j = 0; j < StreamGeometry::kWarps / 4; k += 4, j++)
        sums[0][0][2 * h] += k < warps_k ? in_shared<float>(row + 4 * k) : 0;
      sums[0][0][2 * h] = lane_sum<4>(sums[0][0][2 * h]);
    }
    const float factor = norm.factor(shared + layout.sums_at(0) - layout.kSquaresBytes, warps_k);
    write_few(sums, p, expert, block + i * share.blocks, {factor, factor}, slot, 1);
  }
}

template <class F>
__global__ void __launch_bounds__(kWarpSize* StreamGeometry::kWarps, WarpRing<F>::kBlocksPerSm)
    vector_matmul(const __grid_constant__ VectorProducts products, const __grid_constant__ VectorGeometry geometry) {
  run_vector_matmul<F>(products, geometry);
}

}  // namespace kiln::gpu
