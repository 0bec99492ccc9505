#pragma once

#include <mutex>
#include <string>
#include <unordered_set>

#include "ggml/values.hpp"

namespace kiln::ggml {

/// The kinds of node that the GPU was found to compute. ggml asks about each node of each new graph more than once, and
/// for a small model, translating it again takes as long as running it. Safe across threads.
class Admitted {
 public:
  /// All that a rule can see of a node.
  [[nodiscard]] static std::string kind_of(const Residence& residence, const abi::Tensor& node);

  [[nodiscard]] bool contains(const std::string& kind) const;
  void add(std::string kind);

 private:
  mutable std::mutex mutex_;
  std::unordered_set<std::string> kinds_;
};

}  // namespace kiln::ggml
