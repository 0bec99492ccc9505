// Runs the CUTLASS GEMM of gemm.cuh on a Hopper, and checks it. Without a GPU it only fills the cache.
//
// This is host code: it makes the kernel's parameters, and names no architecture. Only nvcc can parse CUTLASS, though.
//
//   nvcc -std=c++20 --expt-relaxed-constexpr -I CUTLASS/include main.cu -lkiln -o gemm
//   ./gemm CUTLASS/include gemm.cuh
#include <cuda_runtime.h>

#include <cstdio>
#include <kiln/kiln.hpp>
#include <vector>

#include "gemm.cuh"

namespace {

using example::Gemm;
using example::Half;

constexpr int kRows = 300, kColumns = 200, kDepth = 136;  // none is a multiple of the tile

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

template <class T>
T* upload(const std::vector<T>& values) {
  T* memory = nullptr;
  check(cudaMalloc(&memory, values.size() * sizeof(T)));
  check(cudaMemcpy(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return memory;
}

/// Small integers, so that every sum is exact.
std::vector<Half> matrix(int rows, int period) {
  std::vector<Half> values(static_cast<std::size_t>(rows) * kDepth);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = Half(static_cast<int>(i % period) - period / 2);
  return values;
}

int count_wrong(const kiln::Kernel& kernel) {
  const std::vector<Half> a = matrix(kRows, 7), b = matrix(kColumns, 11);
  std::vector<float> d(static_cast<std::size_t>(kRows) * kColumns, -1e9F);
  float* const result = upload(d);

  Gemm::Arguments arguments{};
  arguments.mode = cutlass::gemm::GemmUniversalMode::kGemm;
  arguments.problem_shape = {kRows, kColumns, kDepth};
  arguments.mainloop.ptr_A = upload(a);
  arguments.mainloop.ptr_B = upload(b);
  cute::get<0>(arguments.mainloop.dA) = kDepth;
  cute::get<0>(arguments.mainloop.dB) = kDepth;
  arguments.epilogue.ptr_C = arguments.epilogue.ptr_D = result;
  cute::get<0>(arguments.epilogue.dC) = cute::get<0>(arguments.epilogue.dD) = kColumns;
  const Gemm::Params parameters = Gemm::to_underlying_arguments(arguments, nullptr);  // this encodes the tensor maps

  // CUTLASS's types are not formally trivially copyable, which launch() asks for.
  const void* const values[] = {&parameters};
  const std::size_t sizes[] = {sizeof parameters};
  kernel.launch_packed({.grid = Gemm::get_grid_shape(parameters), .block = Gemm::get_block_shape()}, values, sizes);
  check(cudaMemcpy(d.data(), result, d.size() * sizeof(float), cudaMemcpyDeviceToHost));

  int wrong = 0;
  for (std::size_t i = 0; i < d.size(); ++i) {
    float sum = 0;
    for (int k = 0; k < kDepth; ++k) sum += float(a[i / kColumns * kDepth + k]) * float(b[i % kColumns * kDepth + k]);
    wrong += d[i] == sum ? 0 : 1;
  }
  return wrong;
}

}  // namespace

int main(int count, char** words) try {
  if (count != 3) throw std::runtime_error("name CUTLASS's include folder and gemm.cuh");
  const kiln::Runtime runtime;
  const bool has_gpu = runtime.device_count() > 0;
  const kiln::Device device = has_gpu ? runtime.device(0) : runtime.target("sm_90");
  const kiln::Kernel kernel = device.kernel({
      .file = words[2],
      .entry = "cutlass::device_kernel<example::Gemm>",
      .include_dirs = {words[1]},
      // An assert is a call, and a call keeps wgmma instructions from overlapping. The size guards the parameters'
      // layout.
      .definitions = {{"NDEBUG", "1"}, {"HOSTS_PARAMETER_BYTES", std::to_string(sizeof(Gemm::Params))}},
      .options = {"-default-device", "--disable-warnings"},
      .needs = {kiln::Feature::wgmma},
      .shared_bytes = Gemm::SharedStorageSize,
  });
  std::printf("%s, %s, %d registers\n", kernel.plan().target.c_str(),
              kernel.from_cache() ? "from the cache" : "compiled now", kernel.resources().registers);
  if (!has_gpu) {
    std::puts("there is no GPU, so nothing was run");
    return 0;
  }
  const int wrong = count_wrong(kernel);
  std::printf("%d of %d results are wrong\n", wrong, kRows * kColumns);
  return wrong == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
