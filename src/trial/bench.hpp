#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "measure/gpu.hpp"
#include "ops/planner.hpp"

namespace kiln::trial {

/// A rung with its kernels loaded.
struct Loaded {
  const jit::Rung* rung;
  jit::Choice choice;  ///< its plan's index is the rung's in the ladder
  int compiler;
};

/// Compiles it if need be. Nothing if this GPU cannot use it, whatever earlier checks have shown.
[[nodiscard]] std::optional<Loaded> load_rung(jit::Engine& engine, const jit::Ladder& ladder, std::size_t index);

/// A stream and memory for one trial, which has the GPU to itself among the process's trials. The host may be capturing
/// meanwhile.
class Bench {
 public:
  explicit Bench(jit::Engine& engine);
  ~Bench();
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;

  [[nodiscard]] const measure::Gpu& gpu() const { return gpu_; }
  [[nodiscard]] ops::Planner planner() const { return {engine_, gpu_.stream()}; }

  /// Dense, and seeded. The first has an RMS near 0.02, and the second is f32.
  [[nodiscard]] Tensor weights(Format format, const ops::Sizes& sizes);
  [[nodiscard]] Tensor activations(const ops::Sizes& sizes, float rms = 1);
  [[nodiscard]] Tensor routing(std::int64_t tokens, int used, std::int64_t experts);
  [[nodiscard]] Tensor result(const ops::Sizes& sizes);
  [[nodiscard]] Tensor holding(std::span<const float> values);  ///< one row

 private:
  Tensor uploaded(Type type, const ops::Sizes& sizes, std::span<const std::byte> bytes);

  jit::Engine& engine_;
  std::unique_lock<std::mutex> turn_;
  cuda::ContextScope scope_;
  cuda::RelaxedCapture relaxed_;
  measure::Gpu gpu_;
  std::vector<measure::Array<std::byte>> arrays_;
};

}  // namespace kiln::trial
