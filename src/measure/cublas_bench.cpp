#include "measure/cublas_bench.hpp"

#include "jit/engine.hpp"
#include "measure/arguments.cuh"
#include "measure/kernels.hpp"
#include "measure/timing.hpp"

namespace kiln::measure {
namespace {

Array<std::uint16_t> random_f16(const Gpu& gpu, long long count) {
  Array<std::uint16_t> values(gpu, count);
  kernel(gpu, Tool::fill).launch({.grid = 1024, .block = block_threads, .stream = gpu.stream()}, values.data(), count);
  return values;
}

const cuda::Blas* find_blas(jit::Engine& engine) {
  if (engine.gpu()->capability() < 50) return nullptr;  // Kepler's cuBLAS has no f16
  try {
    return &engine.blas();
  } catch (const Error& error) {
    engine.log(LogLevel::info, error.what());
    return nullptr;
  }
}

}  // namespace

std::optional<double> time_cublas(const Gpu& gpu, std::int64_t rows, std::int64_t columns, std::int64_t tokens) {
  const cuda::Blas* blas = find_blas(*jit::Engine::of(gpu.device()));
  if (blas == nullptr) return std::nullopt;

  // cuBLAS takes its fastest kernels only for aligned operands.
  const auto pitch = (rows * columns + 127) / 128 * 128;
  const int copies = rotation_length(pitch * sizeof(std::uint16_t));
  const auto weights = random_f16(gpu, copies * pitch);
  const auto x = random_f16(gpu, tokens * columns);
  const Array<std::uint16_t> y(gpu, tokens * rows);
  const Array<std::byte> workspace(gpu, blas->workspace_bytes());
  return time_chain(gpu, copies, [&](int link) {
    blas->gemm({.y = y.data(),
                .w = weights.data() + link * pitch,
                .x = x.data(),
                .rows = rows,
                .columns = columns,
                .tokens = tokens,
                .output = cuda::Gemm::Type::f16,
                .stream = gpu.stream(),
                .workspace = {workspace.data(), workspace.size()}});
  });
}

}  // namespace kiln::measure
