// The one-token product of a token's experts, with their weighted sum. A block takes the same rows of all of them, so
// the sum needs no launch of its own, and the experts' results are never stored.
#pragma once

#include "matmul/vector.cuh"

namespace kiln::gpu {

// Neighbouring warps share a slot.
template <class F>
class SummedKTiles {
 public:
  KILN_INLINE SummedKTiles(const Product& p, const SlotSum& sum)
      : p_(p),
        stride_(sum.slot_warps),
        in_token_(small_quotient(warp_uniform(threadIdx.y), stride_)),
        slot_(blockIdx.y * sum.used + in_token_),
        matrix(Expert(p, slot_).matrix) {}

  KILN_INLINE int first() const { return warp_uniform(threadIdx.y) - in_token_ * stride_; }
  KILN_INLINE int stride() const { return stride_; }
  KILN_INLINE int slot() const { return slot_; }

  // A warp has few tiles for each k-tile, so it would wait for x again and again. Eight lanes ask for each later one.
  KILN_INLINE void begin() const {
    constexpr int kLanes = 8;
    const int column = (first() + (1 + lane_index() / kLanes) * stride_) * Strip<F>::kKTile +
                       lane_index() % kLanes * (Strip<F>::kKTile / kLanes);
    if (column < p_.columns) prefetch_to_l1(x_of_slot(p_, slot_) + column);
  }

 private:
  const Product& p_;
  int stride_, in_token_, slot_;

 public:
  int matrix;
};

// One tile's results, of which two lanes take each row. All but the warps' sums is gathered beforehand.
class SummedTile {
 public:
  SummedTile() = default;
  KILN_INLINE SummedTile(const Product& p, const SlotSum& sum, int tile) {
    const int own_row = 16 * tile + lane_index() / 2, row = min(own_row, p.rows - 1);
    const i64 at = i64{blockIdx.y} * p.rows + row;
    y_ = own_row < p.rows && half() == 0 ? sum.y + at : nullptr;
    const float shared = sum.shared ? sum.shared[at] : 0, residual = sum.residual ? sum.residual[at] : 0;
    const float gate = sum.shared_gate ? __fdividef(1, 1 + __expf(-sum.shared_gate[blockIdx.y])) : 1;

    // Lane s looks slot s up.
    const int slot = blockIdx.y * sum.used + min(lane_index(), sum.used - 1);
    const int matrix = p.has_matrix(slot) ? p.experts[slot] : 0;
    const float weight = sum.weights[slot] * (sum.gains ? sum.gains[matrix] : 1);
    const float factor = p.is_skipped(slot) ? 0 : weight * Expert::unit(p, slot);
    rest_ = half() == 0 ? shared * gate + residual : 0;
    KILN_UNROLL
    for (int j = 0; j < kParts; j++) {
      const int k = 2 * j + half(), of = small_quotient(k, sum.slot_warps);
      const float own_factor = __shfl_sync(kAllLanes, factor, of);
      const int own_matrix = __shfl_sync(kAllLanes, matrix, of);
      factors_[j] = k < blockDim.y ? own_factor : 0;
      if (p.biases[0] && k == of * sum.slot_warps && factors_[j] != 0)
        rest_ = fmaf(p.biases[0][i64{own_matrix} * p.rows + row], own_factor, rest_);
    }
  }

  // It is the team's i-th.
  template <class F>
  KILN_INLINE void write(const VectorTeam<F>& team, int i) const {
    float total = rest_;
    KILN_UNROLL
    for (int j = 0; j < kParts; j++) {
      // A skipped slot's sums may not be finite.
      if (factors_[j] != 0) total = fmaf(team.part(i, lane_index() / 2, 2 * j + half()), factors_[j], total);
    }
    total = lane_sum<2>(total);
    if (y_ != nullptr) *y_ = total;
  }

 private:
  static constexpr int kParts = StreamGeometry::kWarps / 2;
  static KILN_INLINE int half() { return lane_index() % 2; }

  float* y_;
  float factors_[kParts], rest_;
};

// The grid is (groups of tiles, tokens), and a block is (32, warps of all slots, warps along the tiles).
template <template <class> class Feed, class F>
__global__ void __launch_bounds__(kWarpSize* StreamGeometry::kWarps, Feed<F>::kBlocksPerSm)
    summed_vector_matmul(const KILN_GRID_CONSTANT Products products, const KILN_GRID_CONSTANT VectorGeometry geometry,
                         const KILN_GRID_CONSTANT SlotSum sum) {
  const Product& p = products.parts[0];
  const VectorTeam<F> team(products, geometry, 0, 0, blockDim.z);
  team.template multiply<Feed>(SummedKTiles<F>(p, sum), warp_uniform(threadIdx.z), geometry, 0);
  // The last warps have the fewest k-tiles, and so the time.
  const int warps = blockDim.y * blockDim.z, first = warps - 1 - warp_uniform(threadIdx.z * blockDim.y + threadIdx.y);
  SummedTile tile;
  if (first < team.tiles()) tile = SummedTile(p, sum, team.tile(first));
  __syncthreads();
#pragma unroll 1
  for (int i = first; i < team.tiles();) {
    tile.write(team, i);
    if ((i += warps) < team.tiles()) tile = SummedTile(p, sum, team.tile(i));
  }
}

}  // namespace kiln::gpu
