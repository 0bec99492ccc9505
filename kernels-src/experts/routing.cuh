// Chooses a token's experts. A block takes a token, and a thread an expert.
#pragma once

#include "tile/arguments.cuh"

namespace kiln::gpu::view {

// In the order of kiln::Scoring.
enum class Scoring { none, softmax, sigmoid, softmax_of_chosen };

struct RoutingArguments {
  static constexpr int kMaxExperts = 1024;
  int experts, used;
  Scoring scoring;
  bool normalize;
  float least_sum, scale;
  Operand chosen, weights, logits, bias;
  int gate_columns;
  Operand gate, gate_x, gate_weights;
};

constexpr GeneralKernel kSelectExperts{"choice of experts", "select_experts"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "tile/math.cuh"
#include "tile/team.cuh"

namespace kiln::gpu::view {

template <int Use>
KILN_INLINE float softmax_among(bool member, float score) {
  const float top = team_max<Use>(member ? score : minus_infinity());
  const float weight = member && score != minus_infinity() ? fast_exp(score - top) : 0;
  const float sum = team_sum<Use>(weight);
  return sum == 0 ? 0 : __fdividef(weight, sum);
}

// Integers in the order of the floats. A NaN counts as minus infinity, and every key is above 1.
KILN_INLINE u32 sort_key(float value) {
  const u32 bits = as_bits(value == value ? value : minus_infinity());
  return bits >> 31U != 0 ? ~bits : bits | 0x80000000U;
}

KILN_INLINE int count_above(const uint4& four, u32 bar) {
  return (four.x > bar) + (four.y > bar) + (four.z > bar) + (four.w > bar);
}

// How many experts come before this thread's, or at least `used` if it is not chosen. Each warp ranks its own, and
// shows its best to the others. Counting takes one barrier, where finding the best again and again would take a
// reduction for each slot. Equal keys go by number, so the ranks are distinct whatever the scores.
KILN_INLINE int rank_of(float score, int experts, int used) {
  constexpr int kWarps = RoutingArguments::kMaxExperts / kWarpSize, kFours = kWarpSize / 4;
  __shared__ uint4 keys[kWarps][kFours], sorted[kWarps][kFours];
  const int warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const u32 key = threadIdx.x < experts ? sort_key(score) : 1;
  reinterpret_cast<u32*>(keys[warp])[lane] = key;
  __syncwarp();
  const uint4 near = keys[warp][lane / 4];
  int rank = (lane % 4 > 0 && near.x == key) + (lane % 4 > 1 && near.y == key) + (lane % 4 > 2 && near.z == key);
  KILN_UNROLL
  for (int i = 0; i < kFours; i++) rank += count_above(keys[warp][i], i < lane / 4 ? key - 1 : key);
  reinterpret_cast<u32*>(sorted[warp])[rank] = key;
  __syncthreads();
#pragma unroll 1
  for (int i = 0; 4 * i < lesser(used, kWarpSize); i++) {
#pragma unroll 4
    for (int other = 0; other < blockDim.x / kWarpSize; other++)
      rank += count_above(sorted[other][i], other < warp ? key - 1 : other > warp ? key : ~0U);
  }
  return rank;
}

// The sum of the products that are this thread's.
KILN_INLINE float own_products(const Row& x, const Row& weights) {
  float sum = 0;
#pragma unroll 2
  for (int column = 4 * threadIdx.x; column < x.length; column += 4 * blockDim.x) {
    const Vec4 a = load<Access::f32>(x, column), b = load<Access::f32>(weights, column);
    sum += (a.at[0] * b.at[0] + a.at[1] * b.at[1]) + (a.at[2] * b.at[2] + a.at[3] * b.at[3]);
  }
  return sum;
}

KILN_INLINE void run_select_experts(const RoutingArguments& args) {
  allow_next_kernel();
  const int expert = threadIdx.x;
  const Row logits = args.logits.row(blockIdx.x, args.experts), bias = args.bias.row(blockIdx.x, args.experts);
  const Row numbers = args.chosen.row(blockIdx.x, args.used), weights = args.weights.row(blockIdx.x, args.used);
  const Row gate_x = args.gate_x.row(blockIdx.x, args.gate_columns);
  const Row gate_weights = args.gate_weights.row(0, args.gate_columns);
  prefetch_row(bias);
  prefetch_row(gate_weights);
  wait_for_previous_kernel();

  float score = load_one(logits, expert);
  const float preference = load_one(bias, expert);
  if (args.gate_columns > 0) {
    const float logit = team_sum<3>(own_products(gate_x, gate_weights));
    if (expert == 0) store_one(args.gate.row(blockIdx.x, 1), 0, logit);
  }
  if (args.scoring == Scoring::softmax) score = softmax_among<0>(expert < args.experts, score);
  if (args.scoring == Scoring::sigmoid) score = gated(1, score);

  const int rank = rank_of(score + preference, args.experts, args.used);
  const bool chosen = expert < args.experts && rank < args.used;
  if (args.scoring == Scoring::softmax_of_chosen) score = softmax_among<1>(chosen, score);
  if (args.normalize) score = __fdividef(score, fmaxf(team_sum<2>(chosen ? score : 0), args.least_sum));

  if (!chosen) return;
  *reinterpret_cast<int*>(numbers.data + rank * numbers.step) = expert;
  store_one(weights, rank, score * args.scale);
}

__global__ void __launch_bounds__(RoutingArguments::kMaxExperts) select_experts(const RoutingArguments args) {
  run_select_experts(args);
}

}  // namespace kiln::gpu::view
#endif
