#pragma once

#include <optional>

#include "ggml/cpu.hpp"
#include "graph/executor.hpp"

namespace kiln::ggml {

/// What stands behind one of ggml's backends: a stream that runs its graphs.
class Runner {
 public:
  explicit Runner(Gpu& gpu);

  [[nodiscard]] Gpu& gpu() const { return gpu_; }
  [[nodiscard]] Stream stream() const { return executor_.stream(); }
  [[nodiscard]] const cuda::Event& mark() const { return mark_; }  ///< for other streams to wait for
  void synchronize() const { executor_.synchronize(); }

  void run(const abi::Graph& graph);

 private:
  class Split;

  Gpu& gpu_;
  graph::Executor executor_;
  cuda::Event mark_;
  std::optional<Cpu> cpu_;
};

}  // namespace kiln::ggml
