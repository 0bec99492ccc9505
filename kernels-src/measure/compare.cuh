#pragma once

#include "measure/arguments.cuh"

namespace kiln::measure {

// fmax drops a NaN, but the sum of squares keeps it.
__device__ inline TokenError merge(const TokenError& a, const TokenError& b) {
  return {a.error_squares + b.error_squares, a.reference_squares + b.reference_squares,
          fmax(a.largest_error, b.largest_error)};
}

// One block a token.
__global__ void __launch_bounds__(block_threads) compare_tokens(const CompareArguments args) {
  __shared__ TokenError partial[block_threads];
  const float* results = args.results + blockIdx.x * args.stride;
  const double* reference = args.reference + blockIdx.x * args.length;

  TokenError mine = {};
  for (long long i = threadIdx.x; i < args.length; i += block_threads) {
    const double error = results[i] - reference[i];
    mine = merge(mine, {error * error, reference[i] * reference[i], fabs(error)});
  }
  partial[threadIdx.x] = mine;
  for (unsigned half = block_threads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] = merge(partial[threadIdx.x], partial[threadIdx.x + half]);
  }
  if (threadIdx.x == 0) args.tokens[blockIdx.x] = partial[0];
}

}  // namespace kiln::measure
