// Chooses a token's experts. A block takes a token, and a thread an expert.
#pragma once

#include "layers/functions.cuh"
#include "layers/team.cuh"

namespace kiln::gpu::view {

template <int Use>
KILN_INLINE float softmax_among(bool member, float score) {
  const float top = team_max<Use>(member ? score : minus_infinity());
  const float weight = member && score != minus_infinity() ? fast_exp(score - top) : 0;
  const float sum = team_sum<Use>(weight);
  return sum == 0 ? 0 : __fdividef(weight, sum);
}

// How many experts come before this thread's. Counting takes one barrier, where finding the best again and again would
// take a reduction for each slot. A NaN comes last, so the ranks are distinct whatever the keys.
KILN_INLINE int rank_of(float key, int experts) {
  __shared__ float4 keys[RoutingArguments::kMaxExperts / 4];
  const int expert = threadIdx.x;
  if (key != key || expert >= experts) key = minus_infinity();
  reinterpret_cast<float*>(keys)[expert] = key;
  __syncthreads();
  int rank = 0;
#pragma unroll 4
  for (int first = 0; first < experts; first += 4) {
    const float4 four = keys[first / 4];
    const float others[4] = {four.x, four.y, four.z, four.w};
    KILN_UNROLL
    for (int i = 0; i < 4; i++) rank += first + i < expert ? others[i] >= key : others[i] > key;
  }
  return rank;
}

__global__ void __launch_bounds__(RoutingArguments::kMaxExperts) select_experts(const RoutingArguments args) {
  allow_next_kernel();
  const int expert = threadIdx.x;
  const Row logits = args.logits.row(blockIdx.x, args.experts), bias = args.bias.row(blockIdx.x, args.experts);
  const Row numbers = args.chosen.row(blockIdx.x, args.used), weights = args.weights.row(blockIdx.x, args.used);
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

}  // namespace kiln::gpu::view
