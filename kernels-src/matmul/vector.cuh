// The product for one token, or for one token an expert. What counts beside the memory's speed is the time between the
// previous kernel's end and the first multiply, and between the last one and the store. So a warp owns k-tiles, not
// tiles: it converts one k-tile of x for itself, without waiting for the others, and takes it through all the block's
// tiles.
#pragma once

#include "arch/signal.cuh"
#include "kiln/pdl.cuh"
#include "matmul/epilogue.cuh"
#include "matmul/math_fixed.cuh"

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

// The norm of x, of which each warp sees its own k-tiles.
template <class Math>
struct FoldedNorm {
  using Values = typename Math::Values;
  const Product& p;

  // Adds the k-tile's squares to those at `squares`, in the lanes that `keep` them.
  KILN_INLINE void apply(Values& values, int k_tile, u32 squares, bool keep, bool first) const {
    if (!p.norm.weight) return;
    const Values weights = Math::load(p, p.norm.weight, k_tile);
    float sum = 0;
    KILN_UNROLL
    for (int i = 0; i < Math::kVec4sPerLane; i++) sum += weigh_vec4(values.vec4s[i], weights.vec4s[i]);
    sum = lane_sum<kWarpSize>(sum);
    float& total = in_shared<float>(squares);
    if (keep) total = first ? sum : total + sum;
  }

  KILN_INLINE float factor(u32 squares, int warps) const {
    if (!p.norm.weight) return 1;
    const int warp = lane_index() % StreamGeometry::kWarps;
    return norm_factor(p, lane_sum<StreamGeometry::kWarps>(warp < warps ? in_shared<float>(squares + 4 * warp) : 0));
  }
};

// The warps of a block that multiply by one part, and that part's tiles in the block.
template <class F>
class VectorTeam {
  using Math = FixedMath<F>;

 public:
  // The team has `warps_n` of the block's warps along the tiles. `like` is a part of the same format: where it is known
  // at compile time, its fields cost no loads.
  KILN_INLINE VectorTeam(const Products& products, const VectorGeometry& geometry, int part, int like, int warps_n)
      : p_(products.parts[part]),
        like_(products.parts[like]),
        norm_{like_},
        share_(geometry.shares[part]),
        block_(blockIdx.x - share_.first_block),
        warps_n_(warps_n),
        layout_{
            {Strip<F>::kBytes, int(blockDim.y) * warps_n, geometry.shares[like].stages, geometry.shares[like].rings_at},
            F::kPiece,
            int(blockDim.y),
            geometry.most_tiles} {}

  KILN_INLINE int tiles() const { return share_.tiles - (block_ + (share_.tiles - 1) * share_.blocks >= p_.tiles); }

  // Leaves each warp's sums in shared memory.
  template <template <class> class Feed>
  KILN_INLINE void multiply(const Expert& expert, int warp_n, const VectorGeometry& geometry, int barrier) const {
    const int warps_k = blockDim.y, warp_k = warp_uniform(threadIdx.y), warp = warp_n * warps_k + warp_k;
    const u32 shared = shared_address(dynamic_shared());
    const int passes = small_quotient(tiles() - warp_n + warps_n_ - 1, warps_n_);
    const AcrossTiles path{expert.matrix,
                           block_ + warp_n * share_.blocks,
                           warps_n_ * share_.blocks,
                           passes,
                           warp_k,
                           warps_k,
                           passes * small_quotient(like_.k_tiles - warp_k + warps_k - 1, warps_k)};
    Feed<F> feed(p_, path, layout_.rings, warp, geometry.stages_at_once);
    Math math(shared + layout_.x_at(warp), shared + layout_.zeros_at());
    if (warp == 0) in_shared<uint2>(shared + layout_.zeros_at() + 8 * lane_index()) = make_uint2(0, 0);
    prefetch_norm(like_, 0, like_.columns, warp * kWarpSize + lane_index(), layout_.rings.warps * kWarpSize);
    F::stage(warp * kWarpSize + lane_index(), layout_.rings.warps * kWarpSize);
    sync_at(barrier, layout_.rings.warps * kWarpSize);

    // A tile's sums are [row][warp along k]. The first two lanes of a quad keep its two rows.
    const u32 own_sum = kept(shared + layout_.sums_at(warp_n) +
                             ((2 * lane_row() + lane_quarter() % 2) * layout_.sums_stride() + warp_k) * 4);
    const int sums_step = layout_.sums_at(warps_n_) - layout_.sums_at(0),
              trigger_step = path.steps - geometry.trigger_steps;
    feed.fill(p_, path.steps, geometry.stages_at_once);
    wait_for_previous_kernel();
    if (trigger_step < 0) allow_next_kernel();

#pragma unroll 1
    for (int step = 0, k_tile = warp_k; step < path.steps; k_tile += warps_k) {
      typename Math::Values values = Math::load(like_, x_of_slot(like_, blockIdx.y), k_tile);
      norm_.apply(values, k_tile, own_sum - layout_.kSquaresBytes, threadIdx.x + warp_n == 0, step == 0);
      math.put(values);
#pragma unroll 1
      for (int pass = 0; pass < passes; pass++, step++) {
        if (step == trigger_step) allow_next_kernel();
        Piece<F> pieces[1][2];
        feed.next(pieces, p_, path, step, k_tile);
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
  }

  // Any warp of the block may add up and write the i-th tile, once all have multiplied.
  KILN_INLINE void write(const Expert& expert, int i) const {
    const u32 shared = shared_address(dynamic_shared());
    SumTile<1, 1> sums = {};
    KILN_UNROLL
    for (int h = 0; h < 2; h++) {
      const u32 row = shared + layout_.sums_at(i) + (2 * lane_row() + h) * layout_.sums_stride() * 4;
      KILN_UNROLL
      for (int k = lane_quarter(), j = 0; j < StreamGeometry::kWarps / 4; k += 4, j++)
        sums[0][0][2 * h] += k < layout_.warps_k ? in_shared<float>(row + 4 * k) : 0;
      sums[0][0][2 * h] = lane_sum<4>(sums[0][0][2 * h]);
    }
    const float factor = norm_.factor(shared + layout_.sums_at(0) - layout_.kSquaresBytes, layout_.warps_k);
    write_one(sums, p_, expert, block_ + i * share_.blocks, factor, blockIdx.y);
  }

 private:
  const Product &p_, &like_;
  FoldedNorm<Math> norm_;
  const VectorGeometry::Share& share_;
  int block_, warps_n_;
  VectorLayout layout_;
};

// Calls `visit` with the number of each tile that falls to this warp.
template <class Visit>
KILN_INLINE void for_own_tiles(int tiles, const Visit& visit) {
#pragma unroll 1
  for (int i = warp_uniform(threadIdx.z * blockDim.y + threadIdx.y); i < tiles; i += blockDim.y * blockDim.z) visit(i);
}

// `format` counts from F.
template <template <class> class Feed, class F, class... Others>
KILN_INLINE void run_vector_part(const Products& products, const VectorGeometry& geometry, int part, int like,
                                 int format) {
  if constexpr (sizeof...(Others) > 0) {
    if (format > 0) return run_vector_part<Feed, Others...>(products, geometry, part, part, format - 1);
  }
  const Expert expert(products.parts[0], blockIdx.y);
  const VectorTeam<F> team(products, geometry, part, like, blockDim.z);
  team.template multiply<Feed>(expert, warp_uniform(threadIdx.z), geometry, 0);
  __syncthreads();
  for_own_tiles(team.tiles(), [&](int i) { team.write(expert, i); });
}

// The grid is (groups of tiles of each product, slots), and a block is (32, warps along k, warps along the tiles).
template <template <class> class Feed, class F, class... Others>
__global__ void __launch_bounds__(kWarpSize* StreamGeometry::kWarps, Feed<F>::kBlocksPerSm)
    vector_matmul(const KILN_GRID_CONSTANT Products products, const KILN_GRID_CONSTANT VectorGeometry geometry) {
  const int part = (blockIdx.x >= geometry.shares[1].first_block) + (blockIdx.x >= geometry.shares[2].first_block);
  run_vector_part<Feed, F, Others...>(products, geometry, part, 0, geometry.shares[part].format);
}

// A gate and its matrix in different formats, as the first two parts. Half of a block's warps take each. A lane writes
// the gate's results to y, and finds them there again when it writes the matrix's.
template <template <class> class Feed, class Gate, class F>
__global__ void __launch_bounds__(kWarpSize* StreamGeometry::kWarps, Feed<F>::kBlocksPerSm)
    gated_vector_matmul(const KILN_GRID_CONSTANT Products products, const KILN_GRID_CONSTANT VectorGeometry geometry) {
  const Expert expert(products.parts[0], blockIdx.y);
  const int warps_n = blockDim.z / 2, warp_n = warp_uniform(threadIdx.z);
  const auto gate = [&] { return VectorTeam<Gate>(products, geometry, 0, 0, warps_n); };
  const auto matrix = [&] { return VectorTeam<F>(products, geometry, 1, 1, warps_n); };
  if (warp_n < warps_n) {
    gate().template multiply<Feed>(expert, warp_n, geometry, 1);
  } else {
    matrix().template multiply<Feed>(expert, warp_n - warps_n, geometry, 2);
  }
  __syncthreads();
  for_own_tiles(gate().tiles(), [&](int i) {
    gate().write(expert, i);
    matrix().write(expert, i);
  });
}

}  // namespace kiln::gpu
