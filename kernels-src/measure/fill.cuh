#pragma once

#include "measure/arguments.cuh"

namespace kiln::measure {

// Random f16 values of either sign, from 1/32 to 1/2. Tensor cores draw less power, and so run faster, on constants.
__global__ void fill_f16(unsigned short* values, long long count) {
  const long long step = static_cast<long long>(gridDim.x) * block_threads;
  for (long long i = blockIdx.x * block_threads + threadIdx.x; i < count; i += step) {
    unsigned long long bits = (i + 1) * 0x9E3779B97F4A7C15ULL;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL >> 48;
    values[i] = static_cast<unsigned short>((bits & 0x8FFF) + 0x2800);
  }
}

}  // namespace kiln::measure
