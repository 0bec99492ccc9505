#pragma once

#include <vector>

#include "jit/engine.hpp"
#include "jit/lazy.hpp"
#include "ops/matmul/geometry.hpp"
#include "ops/matmul/group.hpp"

namespace kiln::ops {

/// The most that x takes in scratch memory. A product with more tokens runs in parts.
inline constexpr std::int64_t most_packed_bytes = 64 << 20;

/// A method with its kernels loaded.
class MatmulKernels {
 public:
  MatmulKernels(jit::Engine& engine, const Method& method, const quant::FormatInfo& format, std::vector<Kernel> kernels)
      : engine_(engine), method_(method), format_(format), kernels_(std::move(kernels)) {}

  [[nodiscard]] const Method& method() const { return method_; }

  /// Any number of tokens. The arguments have been checked. MatmulTerms explains `skips`.
  void run(const Weights& weights, const Matmul& product, bool skips = false) const;

  /// One launch of the vector kernel.
  void run(std::span<const GroupPart> parts, const InputNorm& norm) const;

  /// One launch with a given geometry, for tuning.
  void launch(const gpu::Product& product, const StreamPlan& plan, Stream stream) const;
  void launch(const gpu::Product& product, const VectorPlan& plan, Stream stream) const;
  void launch(const gpu::Product& product, const TilePlan& plan, Stream stream) const;

  /// The cuBLAS rung's first step, on the matrix (0) or its gate (1).
  void decode(const gpu::Product& product, const gpu::Slice& slice, int which, Stream stream) const;

 private:
  [[nodiscard]] std::int64_t most_tokens(const Weights& weights, const Matmul& product) const;
  void launch(const gpu::VectorProducts& products, const VectorPlan& plan, Stream stream) const;
  void pack(const gpu::Product& product, const gpu::Packed& packed, int threads, Stream stream) const;
  void launch_library(const gpu::Product& product, const Weights& weights, const Weights* gate, Stream stream) const;

  jit::Engine& engine_;
  Method method_;
  const quant::FormatInfo& format_;
  std::vector<Kernel> kernels_;
  using StreamPlans = jit::LazyMap<std::pair<Extent, int>, StreamPlan>;  ///< by extent and multiprocessors
  std::unique_ptr<StreamPlans> stream_plans_ = std::make_unique<StreamPlans>();
};

MatmulProblem problem_of(const Weights& weights, const Matmul& product);

/// What the kernels are told of a product that is small enough for one launch.
gpu::Product describe(const Weights& weights, const Matmul& product);

}  // namespace kiln::ops
