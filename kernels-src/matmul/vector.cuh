// The product for one token, or for one token an expert. What counts beside the memory's speed is the time between the
// previous kernel's end and the first multiply, and between the last one and the store. So a warp owns k-tiles, not
// tiles: it converts one k-tile of x for itself, without waiting for the others, and takes it through all the block's
// tiles.
#pragma once

#include "arch/signal.cuh"
#include "kiln/pdl.cuh"
#include "matmul/epilogue.cuh"
#include "matmul/math_fixed.cuh"
#include "matmul/pair_operands.cuh"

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

// What a warp needs only at each new k-tile, or for a ring every 32 steps. In between, it lies in shared memory and
// takes no registers.
struct WarpNotes {
  const float* x;
  AcrossTiles path;
};

struct NotedPath {
  u32 notes;
  int matrix, steps;

  KILN_INLINE TilePosition at(int step) const { return in_shared<WarpNotes>(notes).path.at(step); }
};

// The k-tiles of a warp, in a block whose warps share one slot.
struct SlotKTiles {
  int matrix;

  static KILN_INLINE int first() { return warp_uniform(threadIdx.y); }
  static KILN_INLINE int stride() { return blockDim.y; }
  static KILN_INLINE int slot() { return blockIdx.y; }
  static KILN_INLINE void begin() {}
};

// A word of the PairOperands that a thread fetches, if it has one.
struct Fetch {
  u32 to = 0;
  const void* from = nullptr;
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
    const int warp = lane_index() % StreamGeometry::kWarps;
    const float sum = lane_sum<StreamGeometry::kWarps>(warp < warps ? in_shared<float>(squares + 4 * warp) : 0);
    return p.norm.weight ? norm_factor(p, sum) : 1;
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

  KILN_INLINE int tile(int i) const { return block_ + i * share_.blocks; }

  // Leaves each warp's sums in shared memory. `own.begin()` is called when the previous kernel has ended.
  template <template <class> class Feed, bool Gathering = false, class KTiles>
  KILN_INLINE void multiply(const KTiles& own, int warp_n, const VectorGeometry& geometry, int barrier) const {
    constexpr bool kIsShortOfRegisters = Feed<F>::kBlocksPerSm > 1;
    const int warps_k = blockDim.y, warp_k = warp_uniform(threadIdx.y), warp = warp_n * warps_k + warp_k;
    const u32 shared = shared_address(dynamic_shared());
    const int passes = small_quotient(tiles() - warp_n + warps_n_ - 1, warps_n_);
    const int first = own.first(), stride = own.stride();
    const AcrossTiles path{own.matrix,
                           tile(warp_n),
                           warps_n_ * share_.blocks,
                           passes,
                           first,
                           stride,
                           passes * small_quotient(like_.k_tiles - first + stride - 1, stride)};
    Feed<F> feed(p_, path, layout_.rings, warp, geometry.stages_at_once);
    static_assert(sizeof(WarpNotes) <= VectorLayout::kNotesBytes);
    const NotedPath noted{shared + layout_.x_at(warp + 1) - VectorLayout::kNotesBytes, path.matrix, path.steps};
    if (lane_index() == 0) in_shared<WarpNotes>(noted.notes) = {x_of_slot(like_, own.slot()), path};
    Math math(shared + layout_.x_at(warp), shared + layout_.zeros_at());
    if (warp == 0) in_shared<uint2>(shared + layout_.zeros_at() + 8 * lane_index()) = make_uint2(0, 0);
    prefetch_norm(like_, 0, like_.columns, warp * kWarpSize + lane_index(), layout_.rings.warps * kWarpSize);
    F::stage(warp * kWarpSize + lane_index(), layout_.rings.warps * kWarpSize);
    const Fetch fetch = Gathering ? gather(own.matrix, warp) : Fetch{};
    sync_at(barrier, layout_.rings.warps * kWarpSize);

    // A tile's sums are [row][warp along k]. The first two lanes of a quad keep its two rows.
    const u32 own_sum =
        kept(sums_at(warp_n) + ((2 * lane_row() + lane_quarter() % 2) * layout_.sums_stride() + warp_k) * 4);
    const int sums_step = warps_n_ * layout_.tile_bytes(), trigger_step = path.steps - geometry.trigger_steps;
    feed.fill(p_, path.steps, geometry.stages_at_once);
    wait_for_previous_kernel();
    if (trigger_step < 0) allow_next_kernel();
    own.begin();
    if (fetch.from != nullptr) start_word_copy(fetch.to, fetch.from);

#pragma unroll 1
    for (int step = 0, k_tile = first; step < path.steps; k_tile += stride) {
      const float* x = in_shared<WarpNotes>(noted.notes).x;
      __builtin_assume(__isGlobal(x));
      typename Math::Values values = Math::load(like_, x, k_tile);
      norm_.apply(values, k_tile, own_sum - layout_.kSquaresBytes, threadIdx.x + warp_n == 0, step == 0);
      math.put(values);
#pragma unroll 1
      for (int pass = 0; pass < passes; pass++, step++) {
        if (step == trigger_step) allow_next_kernel();
        Piece<F> pieces[1][2];
        kIsShortOfRegisters ? feed.next(pieces, p_, noted, step, k_tile) : feed.next(pieces, p_, path, step, k_tile);
        const float2 part = math.multiply(pieces[0]);
        const bool bottom = lane_quarter() % 2;
        float sum = (bottom ? part.y : part.x) + __shfl_xor_sync(kAllLanes, bottom ? part.x : part.y, 1);
        sum += __shfl_xor_sync(kAllLanes, sum, 2);
        float& total = in_shared<float>(own_sum + pass * sums_step);
        if (lane_quarter() < 2) total = fmaf(sum, math.unit(), k_tile < stride ? 0 : total);
      }
      __syncwarp();
    }
    allow_next_kernel();
  }

  // What one of the warps along k has left for a row of the i-th tile.
  KILN_INLINE float part(int i, int row, int warp_k) const {
    return in_shared<float>(sums_at(i) + (row * layout_.sums_stride() + warp_k) * 4);
  }

  // Whether write_gathered() may stand for write(), after a multiply() that is Gathering.
  KILN_INLINE bool gathers() const { return layout_.gathers() && p_.regular; }

  // Any warp of the block may add up and write the i-th tile, once all have multiplied.
  KILN_INLINE void write(const Expert& expert, int i) const {
    SumTile<1, 1> sums = {};
    sums[0][0][0] = sum(i, 0), sums[0][0][2] = sum(i, 1);
    write_one(sums, p_, expert, tile(i), norm_.factor(squares_at(), layout_.warps_k), blockIdx.y);
  }

  KILN_INLINE void write_gathered(int i, bool stores) const {
    const u32 tile = stores ? sums_at(0) + i * VectorLayout::kGatheredTileBytes : shared_address(dynamic_shared());
    gpu::write_gathered(p_, like_, squares_at(), tile, stores);
  }

 private:
  // The team is the whole block.
  KILN_INLINE Fetch gather(int matrix, int warp) const {
    constexpr int kWords = PairOperands::kFetchedWords;
    static_assert(8 * kWords == VectorLayout::kGatheredWords && VectorLayout::kGatheredWords == 2 * kWarpSize);
    const int i = warp / 2, pair = warp % 2 * 4 + threadIdx.x / kWords, word = threadIdx.x % kWords;
    if (!gathers() || i >= tiles()) return {};
    const u32 sums = sums_at(i), operands = sums + VectorLayout::kGatheredSumsBytes + pair * sizeof(PairOperands);
    if (warp == 0 && threadIdx.x < 4) in_shared<float4>(squares_at() + 16 * threadIdx.x) = {};
    in_shared<float4>(sums + (2 * pair + word / 4) * 4 * VectorLayout::kGatheredStride + word % 4 * 16) = {};
    in_shared<u32>(operands + 4 * word) = 0;
    if (word == 0) in_shared<PairOperands>(operands).aim(p_, blockIdx.y, tile(i), pair);
    if (p_.bare && !p_.residual) return {};
    return {operands + 4 * word, PairOperands::source(p_, matrix, blockIdx.y, tile(i), pair, word)};
  }

  // Of the top or the bottom row of this lane's quad.
  KILN_INLINE float sum(int i, int half) const {
    float own = 0;
    KILN_UNROLL
    for (int k = lane_quarter(), j = 0; j < StreamGeometry::kWarps / 4; k += 4, j++)
      own += k < layout_.warps_k ? part(i, 2 * lane_row() + half, k) : 0;
    return lane_sum<4>(own);
  }

  KILN_INLINE u32 sums_at(int i) const {
    return shared_address(dynamic_shared()) + share_.sums_at + i * share_.tile_bytes;
  }
  KILN_INLINE u32 squares_at() const { return sums_at(0) - VectorLayout::kSquaresBytes; }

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
  const bool is_quick = __all_sync(kAllLanes, team.gathers() && products.parts[0].has_matrix(blockIdx.y));
  team.template multiply<Feed, true>(SlotKTiles{expert.matrix}, warp_uniform(threadIdx.z), geometry, 0);
  wait_for_all_copies();
  const bool has_tile = __all_sync(kAllLanes, threadIdx.z * blockDim.y + threadIdx.y < team.tiles());
  __syncthreads();
  if (!has_tile) return;
  // Not in a branch, which the assembler would put far away, where the instruction cache has nothing.
  team.write_gathered(threadIdx.z * blockDim.y + threadIdx.y, is_quick);
  if (!is_quick) for_own_tiles(team.tiles(), [&](int i) { team.write(expert, i); });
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
    gate().template multiply<Feed>(SlotKTiles{expert.matrix}, warp_n, geometry, 1);
  } else {
    matrix().template multiply<Feed>(SlotKTiles{expert.matrix}, warp_n - warps_n, geometry, 2);
  }
  __syncthreads();
  for_own_tiles(gate().tiles(), [&](int i) {
    gate().write(expert, i);
    matrix().write(expert, i);
  });
}

}  // namespace kiln::gpu
