// A convolution in f32, for any GPU. A thread takes one position and several output channels. The block stages their
// weights, and where each tap lies.
#pragma once

#include "conv/geometry.cuh"

namespace kiln::gpu::view {

constexpr int kDirectThreads = 128, kDirectOutputs = 8;

constexpr GeneralKernel kDirectConvolution{"convolution in f32", "direct_convolution<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
namespace kiln::gpu::view {

template <int = 0>
__global__ void __launch_bounds__(kDirectThreads) direct_convolution(const ConvolutionArguments a, const Radix tiles) {
  struct alignas(16) Term {
    float weights[kDirectOutputs];
    Point reach;
    int offset;  // in floats
  };
  __shared__ Term terms[kDirectThreads];
  allow_next_kernel();
  const int position = tiles.outer(blockIdx.x) * kDirectThreads + threadIdx.x;
  const int first_output = tiles.inner(blockIdx.x) * kDirectOutputs, count = a.sliding.taps.count() * a.inputs;
  u32 image = position;
  const Point origin = a.sliding.origin(a.sliding.positions.take(image));
  const float* x = reinterpret_cast<const float*>(a.x.data + a.x.offset(origin, 0, image));
  wait_for_previous_kernel();

  float sums[kDirectOutputs] = {};
  for (int first = 0; first < count; first += kDirectThreads) {
    u32 input = first + threadIdx.x;
    const Point tap = a.sliding.taps.take(input);
    Term own{{}, a.sliding.reach(tap)};
    own.offset = a.x.offset(own.reach, input) / 4;
    KILN_UNROLL
    for (int o = 0; o < kDirectOutputs; o++) own.weights[o] = load_one(a.weight(tap, input, first_output + o), 0);
    __syncthreads();
    terms[threadIdx.x] = own;
    __syncthreads();
    const int staged = position < a.positions ? lesser(count - first, kDirectThreads) : 0;
#pragma unroll 8
    for (int i = 0; i < staged; i++) {
      const Term term = terms[i];
      const float value = a.x.holds(origin, term.reach) ? x[term.offset] : 0;
      KILN_UNROLL
      for (int o = 0; o < kDirectOutputs; o++) sums[o] += value * term.weights[o];
    }
  }
  KILN_UNROLL
  for (int o = 0; o < kDirectOutputs; o++) store_one(a.result(position, first_output + o), 0, sums[o]);
}

}  // namespace kiln::gpu::view
#endif
