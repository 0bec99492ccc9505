#include <cstdint>

#include "horner.cuh"

__constant__ float coefficients[DEGREE + 1];

template <class T>
__global__ void evaluate(T* values, std::uint32_t count) {
  const std::uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] = horner(coefficients, values[i]);
}
