// The product for few rows of floats, wholly in f32. It is so small that only its latency counts. So a block has just
// one strip, which its warps hold in registers before the previous kernel has ended. Only long rows are split among
// blocks.
#pragma once

#include "kiln/pdl.cuh"
#include "matmul/activations.cuh"
#include "matmul/mailbox.cuh"

namespace kiln::gpu {

// A warp's share of one strip and a few tokens. A step is the columns of one float4 from each lane.
template <class F>
class NarrowWarp {
  using G = NarrowGeometry;
  static constexpr int kKTiles = G::kStepColumns / Strip<F>::kKTile,
                       kVec4s = Piece<F>::kVec4s;  // of a step; of a piece
  static_assert(kKTiles >= 1 && 4 * (kWarpSize + kWarpSize / kVec4s) <= G::kTokenFloats);

 public:
  KILN_INLINE NarrowWarp(const Product& p, int strip, int first_slot, int tokens)
      : p_(p), strip_(strip), first_slot_(first_slot), tokens_(min(p.slots - first_slot, tokens)) {
    memory(threadIdx.y)[G::kSumsAt + lane_index()] = 0;
    if (lane_index() < G::kTokens) memory(threadIdx.y)[G::kSquaresAt + lane_index()] = 0;
  }

  // Only constants.
  KILN_INLINE void load(int step) {
    KILN_UNROLL
    for (int i = 0; i < kKTiles; i++) {
      const int k_tile = min(step * kKTiles + i, p_.k_tiles - 1), quarters = quarters_of<F>(p_, k_tile);
      pieces_[i].load(p_.weights[0] + Strip<F>::offset(ceil_div(p_.rows, kStripRows), k_tile, strip_, quarters),
                      PiecePlace<F>::of(0, lane_row(), lesser(lane_quarter(), quarters - 1)));
    }
    if (p_.norm.weight) norm_ = own_vec4(p_.norm.weight, step);
  }

  KILN_INLINE void multiply(int step) {
    float4 x[G::kTokens];
    KILN_UNROLL
    for (int t = 0; t < G::kTokens; t++)
      x[t] = t < tokens_ ? own_vec4(p_.x + i64{first_slot_ + t} * p_.x_stride, step) : float4{};
    __syncwarp();
    KILN_UNROLL
    for (int t = 0; t < G::kTokens; t++) {
      if (t >= tokens_) break;
      const float squares = lane_sum(weigh_vec4(x[t], norm_));
      staged(t, lane_index() / kVec4s, lane_index() % kVec4s) = x[t];
      if (lane_index() == t) memory(threadIdx.y)[G::kSquaresAt + t] += squares;
    }
    __syncwarp();
#pragma unroll 1
    for (int t = 0; t < tokens_; t++) {
      float sum = 0;
      KILN_UNROLL
      for (int i = 0; i < kKTiles * kVec4s; i++) {
        const Piece<F>& piece = pieces_[i / kVec4s];
        const float4 w = piece.floats(i % kVec4s, F::scale(piece.header, lane_quarter(), 0));
        const float4 v = staged(t, i / kVec4s * 4 + lane_quarter(), i % kVec4s);
        sum += fmaf(w.x, v.x, w.y * v.y) + fmaf(w.z, v.z, w.w * v.w);
      }
      sum = lane_sum<4>(sum);
      if (lane_quarter() == t) memory(threadIdx.y)[G::kSumsAt + lane_index()] += sum;
    }
  }

  // One warp adds up the sums of all. Each lane has one row and token.
  KILN_INLINE void write(void* mailboxes) const {
    static_assert(G::kTokens == 4);
    const int row = strip_ * kStripRows + row_at_position(lane_row());
    const bool counts = row < p_.rows && lane_quarter() < tokens_;
    const i64 slot = first_slot_ + lane_quarter(), at = slot * p_.y_stride + row;
    const float bias = counts && p_.biases[0] ? p_.biases[0][slot * p_.bias_strides[0] + row] : 0,
                other = counts && p_.residual ? p_.residual[at] : 0;
    float sum = 0, squares = 0;
    KILN_UNROLL
    for (int warp = 0; warp < G::kWarps; warp++)
      sum += memory(warp)[G::kSumsAt + lane_index()], squares += memory(warp)[G::kSquaresAt + lane_quarter()];
    if ((mailboxes && !sum_over_splits(sum, squares, mailboxes)) || !counts) return;
    const float result = apply_epilogue(p_, (p_.norm.weight ? sum * norm_factor(p_, squares) : sum) + bias);
    p_.y[at] = p_.residual_is_gate ? apply_glu(p_.glu, result, other) : result + other;
  }

 private:
  // The last block to start gets the totals.
  static KILN_INLINE bool sum_over_splits(float& sum, float& squares, void* mailboxes) {
    const int senders = gridDim.z - 1;
    float4* const boxes =
        static_cast<float4*>(mailboxes) + ((blockIdx.y * gridDim.x + blockIdx.x) * senders * kWarpSize + lane_index());
    if (blockIdx.z < senders) {
      send_mail(boxes + blockIdx.z * kWarpSize, {sum, squares});
      return false;
    }
    receive_mail<G::kMostSplits - 1, 1>(
        senders, [&](int sender) { return boxes + sender * kWarpSize; },
        [&](int, float4 v) { sum += v.x, squares += v.y; });
    return true;
  }

  static KILN_INLINE float* memory(int warp) {
    return reinterpret_cast<float*>(dynamic_shared()) + warp * G::kWarpFloats;
  }
  static KILN_INLINE float4& staged(int token, int piece, int vec4) {
    return reinterpret_cast<float4*>(memory(threadIdx.y) + token * G::kTokenFloats)[piece * (kVec4s + 1) + vec4];
  }

  KILN_INLINE float4 own_vec4(const float* row, int step) const {
    float4 v[1];
    load_vec4s<0>(v, p_, row, (step + 1) * kKTiles - 1, step * G::kStepColumns + 4 * lane_index());
    return v[0];
  }

  const Product& p_;
  int strip_, first_slot_, tokens_;
  Piece<F> pieces_[kKTiles];
  float4 norm_ = {1, 1, 1, 1};
};

// The grid is (strips of each product, groups of tokens, splits), and a block is (32, warps).
template <class F>
__global__ void __launch_bounds__(kWarpSize* NarrowGeometry::kWarps, 2)
    narrow_matmul(const KILN_GRID_CONSTANT Products products, const NarrowGeometry geometry) {
  allow_next_kernel();
  const int part = (blockIdx.x >= geometry.first_blocks[1]) + (blockIdx.x >= geometry.first_blocks[2]);
  const Product& p = products.parts[part];
  const int first_block = part == 0 ? 0 : part == 1 ? geometry.first_blocks[1] : geometry.first_blocks[2];
  const int steps = ceil_div(p.columns, NarrowGeometry::kStepColumns);
  NarrowWarp<F> warp(p, blockIdx.x - first_block, blockIdx.y * geometry.tokens, geometry.tokens);
  int step = blockIdx.z * NarrowGeometry::kWarps + threadIdx.y;
  if (step < steps) warp.load(step);
  wait_for_previous_kernel();
#pragma unroll 1
  while (step < steps) {
    warp.multiply(step);
    if ((step += gridDim.z * NarrowGeometry::kWarps) < steps) warp.load(step);
  }
  __syncthreads();
  if (threadIdx.y == 0) warp.write(geometry.mailboxes);
}

}  // namespace kiln::gpu
