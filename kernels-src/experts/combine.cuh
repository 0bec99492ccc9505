// The weighted sum of what a token's experts gave.
#pragma once

#include "tile/arguments.cuh"

namespace kiln::gpu::view {

struct CombineArguments {
  Chunks chunks;
  int slots;
  i64 slot_stride;
  Operand y, x, weights, shared, shared_gate, residual;
  Operand experts;
  const float* gains;
  int gain_count;
};

constexpr GeneralKernel kCombineAny{"sum of experts in any view", "combine_experts<Access::any>"};
constexpr GeneralKernel kCombine{"sum of experts", "combine_experts<Access::f32>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "arch/memory.cuh"
#include "tile/chunks.cuh"
#include "tile/math.cuh"

namespace kiln::gpu::view {

template <Access A>
KILN_INLINE void run_combine_experts(const CombineArguments& args) {
  constexpr int kInFlight = A == Access::any ? 1 : 8;
  allow_next_kernel();
  const Place<1> place(args.chunks);
  const Row y = place.of(args.y), x = place.of(args.x), residual = place.of(args.residual);
  Row weights = args.weights.row(place.row, args.slots);
  if (A == Access::f32) weights.element = Element::f32;
  const Row shared = place.of(args.shared), gate = args.shared_gate.row(place.row, 1);
  const Row experts = args.experts.row(place.row, args.slots);
  prefetch_constants(args.gains, args.gain_count * 4);
  wait_for_previous_kernel();
  if (place.first >= place.length) return;

  const Vec4 rest = load<A>(residual, place.first), of_all = load<A>(shared, place.first);
  const float logit = load_one(gate, 0);
  Vec4 sum{};
#pragma unroll 1
  for (int first = 0; first < args.slots; first += kInFlight) {
    Vec4 values[kInFlight];
    float factors[kInFlight];
    KILN_UNROLL
    for (int s = 0; s < kInFlight; s++) {
      Row slot = x;
      slot.data += (first + s) * args.slot_stride;
      if (first + s >= args.slots) slot.length = 0;
      values[s] = load<A>(slot, place.first);
      factors[s] = load_one(weights, first + s);
    }
    if (args.gains != nullptr) {
      KILN_UNROLL
      for (int s = 0; s < kInFlight; s++) {
        const u32 expert =
            first + s < args.slots ? *reinterpret_cast<const int*>(experts.data + (first + s) * experts.step) : -1;
        factors[s] *= expert < args.gain_count ? args.gains[expert] : 0;
      }
    }
    KILN_UNROLL
    for (int i = 0; i < 4 * kInFlight; i++) sum.at[i % 4] += values[i / 4].at[i % 4] * factors[i / 4];
  }
  KILN_UNROLL
  for (int i = 0; i < 4; i++)
    sum.at[i] = sum.at[i] + of_all.at[i] * (gate.length > 0 ? gated(1, logit) : 1) + rest.at[i];
  store<A>(y, place.first, sum);
}

template <Access A>
__global__ void __launch_bounds__(kRowThreads, kRowBlocks / 2) combine_experts(const CombineArguments args) {
  run_combine_experts<A>(args);
}

}  // namespace kiln::gpu::view
#endif
