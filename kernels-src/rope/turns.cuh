// The cosine and sine of each pair of a head, which is what rope makes of (1, 0). A block takes a token, and a thread
// four pairs.
#pragma once

#include "rope/rope.cuh"

namespace kiln::gpu::view {

constexpr int kMostTurnThreads = 256;
constexpr GeneralKernel kTurns{"table of rope's turns", "rope_turns"};

#ifdef __CUDACC__
__global__ void __launch_bounds__(kMostTurnThreads)
    rope_turns(const RopeArguments args, float4* turns, int dimensions) {
  allow_next_kernel();
  const int pair = 4 * threadIdx.x;
  const Rates rates(args.frequencies, pair);
  wait_for_previous_kernel();
  Vec4 v[2] = {{{1, 0, 1, 0}}, {{1, 0, 1, 0}}};
  if (2 * pair < dimensions)
    rotate_vec4s(args, positions_of(args, blockIdx.x), rates, load<Access::any>(args.factors, pair), v);
  KILN_UNROLL
  for (int i = 0; i < 2; i++)
    turns[2 * (i64{blockIdx.x} * blockDim.x + threadIdx.x) + i] = {v[i].at[0], v[i].at[1], v[i].at[2], v[i].at[3]};
}
#endif

}  // namespace kiln::gpu::view
