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

// Integers in the order of the floats. A NaN counts as minus infinity, and every key is above 0.
KILN_INLINE u32 sort_key(float value) {
  const u32 bits = as_bits(value == value ? value : minus_infinity());
  return bits >> 31U != 0 ? ~bits : bits | 0x80000000U;
}

// How many experts come before this thread's. Counting takes one barrier, where finding the best again and again would
// take a reduction for each slot. Equal keys go by number, so the ranks are distinct whatever the scores.
KILN_INLINE int rank_of(float score, int experts) {
  __shared__ uint4 keys[RoutingArguments::kMaxExperts / 4];
  const int expert = threadIdx.x, own = expert / 4;
  const u32 key = expert < experts ? sort_key(score) : 0;
  reinterpret_cast<u32*>(keys)[expert] = key;
  __syncthreads();
  const uint4 near = keys[own];
  int rank = (expert % 4 > 0 && near.x == key) + (expert % 4 > 1 && near.y == key) + (expert % 4 > 2 && near.z == key);
#pragma unroll 8
  for (int i = 0; i < blockDim.x / 4; i++) {
    const uint4 four = keys[i];
    const u32 bar = i < own ? key - 1 : key;
    rank += (four.x > bar) + (four.y > bar) + (four.z > bar) + (four.w > bar);
  }
  return rank;
}

KILN_INLINE void run_select_experts(const RoutingArguments& args) {
  allow_next_kernel();
  const int expert = threadIdx.x;
  const Row logits = args.logits.row(blockIdx.x, args.experts), bias = args.bias.row(blockIdx.x, args.experts);
  const Row numbers = args.chosen.row(blockIdx.x, args.used), weights = args.weights.row(blockIdx.x, args.used);
  prefetch_row(bias);
  wait_for_previous_kernel();

  float score = load_one(logits, expert);
  const float preference = load_one(bias, expert);
  if (args.scoring == Scoring::softmax) score = softmax_among<0>(expert < args.experts, score);
  if (args.scoring == Scoring::sigmoid) score = gated(1, score);

  const int rank = rank_of(score + preference, args.experts);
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
