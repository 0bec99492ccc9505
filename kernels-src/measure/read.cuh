#pragma once

#include "measure/arguments.cuh"

namespace kiln::measure {

// Reads memory as fast as the GPU can. `sink` is written only if the data folds to `key`, which keeps the loads alive.
__global__ void __launch_bounds__(read_threads)
    read_all(const uint4* __restrict__ data, long long count, unsigned key, unsigned* sink) {
  constexpr int in_flight = 8;
  const long long step = static_cast<long long>(gridDim.x) * read_threads;
  unsigned folded = 0;
  for (long long first = blockIdx.x * read_threads + threadIdx.x; first < count; first += in_flight * step) {
    uint4 words[in_flight] = {};
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (first + i * step < count) words[i] = data[first + i * step];
    }
#pragma unroll
    for (const uint4& word : words) folded ^= word.x ^ word.y ^ word.z ^ word.w;
  }
  if (folded == key) *sink = folded;
}

}  // namespace kiln::measure
