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
  /// Optional, dense i32 [key, sequence]: the row of k and v that each key is. Those then have one sequence, which all
  /// share. A negative row is padding, which the mask must hide.
  Tensor cells{};

  [[nodiscard]] static std::string name() { return "attention"; }
  void list(Operands& operands) const { operands.apart(y, {&q, &k, &v, &mask, &sinks, &cells}); }
  [[nodiscard]] std::vector<jit::Problem> problems() const;
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
