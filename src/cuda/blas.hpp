#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "cuda/handles.hpp"

namespace kiln::cuda {

/// y[token][row] = alpha * x[token] . w[row] + beta * y[token][row], summed in f32. Strides count elements.
struct Gemm {
  enum class Type { f16, f32 };

  void* y = nullptr;
  const void* w = nullptr;
  const void* x = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t tokens = 0;
  std::int64_t y_stride = 0;  ///< default: rows
  std::int64_t x_stride = 0;  ///< default: columns
  Type input = Type::f16;     ///< of w and x; Kepler has only f32
  Type output = Type::f32;
  float alpha = 1;
  float beta = 0;
  CUstream stream = nullptr;
  std::span<std::byte> workspace{};  ///< Blas::workspace_bytes() of device memory that no other stream is using
};

/// cuBLAS on one GPU. Safe across threads and inside a capture.
class Blas {
 public:
  /// Loads the newest of `libraries` that supports the GPU and its driver, or throws an Error that says why none does.
  Blas(GpuPtr gpu, const std::vector<std::filesystem::path>& libraries);
  ~Blas();

  [[nodiscard]] const std::filesystem::path& file() const;
  [[nodiscard]] std::size_t workspace_bytes() const;
  void gemm(const Gemm& product) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::cuda
