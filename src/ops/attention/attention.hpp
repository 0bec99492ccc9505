#pragma once

#include <string>
#include <vector>

#include "ops/operation.hpp"

namespace kiln::ops {

/// kiln::Attention on tensors. q, k, v and the mask are [element, token, head, sequence], and y is [element, head,
/// token, sequence].
struct FlashAttention {
  Tensor y{}, q{}, k{}, v{}, mask{}, sinks{};
  float scale = 1, max_bias = 0, softcap = 0;

  [[nodiscard]] static std::string name() { return "attention"; }
  void list(Operands& operands) const { operands.apart(y, {&q, &k, &v, &mask, &sinks}); }
  [[nodiscard]] std::vector<jit::Problem> problems() const;
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
