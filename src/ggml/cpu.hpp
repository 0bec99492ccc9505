// The last rung of any node: the host's own CPU backend, on copies of the node's tensors.
#pragma once

#include <memory>

#include "ggml/gpu.hpp"

namespace kiln::ggml {

class Cpu {
 public:
  /// Throws if the host has no CPU backend.
  explicit Cpu(Gpu& gpu);

  /// Starts after the stream's earlier work, and returns when the result is in its place. None of the node's tensors
  /// may lie repacked, and a context must be current.
  void compute(const abi::Tensor& node, Stream stream) const;

 private:
  Gpu& gpu_;
  abi::Device* device_;
  std::unique_ptr<abi::Backend, void (*)(abi::Backend*)> backend_;
};

}  // namespace kiln::ggml
