// kiln beside the CUDA runtime API: in its context, on its memory and stream, and captured in its graph.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdio>
#include <kiln/kiln.hpp>
#include <stdexcept>

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

int main() try {
  const kiln::Runtime runtime;
  if (runtime.device_count() == 0) {
    std::puts("there is no GPU, so nothing was run");
    return 0;
  }
  constexpr int size = 256;
  const kiln::Device gpu = runtime.device(0);
  const std::vector<float> ones(std::size_t{size} * size, 1);
  const kiln::Weights weights(gpu, {kiln::Format::f32, size, size}, std::as_bytes(std::span(ones)));
  const kiln::Kernel count = gpu.kernel({.source = "__global__ void count(float* x) { x[threadIdx.x] += 1; }"});

  float* x = nullptr;
  cudaStream_t stream = nullptr;
  check(cudaMallocManaged(reinterpret_cast<void**>(&x), sizeof(float) * 2 * size));
  check(cudaStreamCreate(&stream));
  std::fill_n(x, size, 0);
  float* y = x + size;

  // The product's kernels are compiled and loaded here, inside the capture.
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  count.launch({.block = size, .stream = stream}, x);
  kiln::matmul(weights, {.y = y, .x = x, .stream = stream});
  check(cudaStreamEndCapture(stream, &graph));

  cudaGraphExec_t replay = nullptr;
  check(cudaGraphInstantiate(&replay, graph, 0));
  for (int i = 0; i < 3; ++i) check(cudaGraphLaunch(replay, stream));
  check(cudaStreamSynchronize(stream));
  std::printf("after 3 replays, y[0] is %g\n", y[0]);
  const bool right = std::count(y, y + size, 3 * size) == size;

  check(cudaGraphExecDestroy(replay));
  check(cudaGraphDestroy(graph));
  check(cudaStreamDestroy(stream));
  check(cudaFree(x));
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
