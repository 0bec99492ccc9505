#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "ggml/cpu.hpp"
#include "graph/executor.hpp"

namespace kiln::ggml {

/// What stands behind one of ggml's backends: a stream that runs its graphs.
class Runner {
 public:
  explicit Runner(Gpu& gpu);

  [[nodiscard]] Gpu& gpu() const { return gpu_; }
  /// For work that is about to be put on it. These two need an Access.
  [[nodiscard]] Stream stream();
  void upload_experts(Range to, const void* from);
  [[nodiscard]] const cuda::Event& mark() const { return mark_; }  ///< for other streams to wait for
  /// ggml calls it before each of a token's inputs, so it asks the driver only if there has been work.
  void synchronize();

  void run(const abi::Graph& graph);

 private:
  class Split;

  Gpu& gpu_;
  graph::Executor executor_;
  cuda::Event mark_;
  std::optional<Cpu> cpu_;
  std::atomic<bool> has_work_ = false;
  std::string key_bytes_;  ///< keeps its memory from one graph to the next
};

}  // namespace kiln::ggml
