#pragma once

#include <string>

#include "ops/operation.hpp"

namespace kiln::ops {

/// y[:, token] = the sum of x[:, slot, token] * weights[slot, token], plus the shared expert and the residual. All
/// after the weights are optional.
struct CombineExperts {
  Tensor y{}, x{}, weights{}, residual{};
  Tensor shared{};
  Tensor shared_gate{};  ///< [1, token]: the shared expert counts by its sigmoid
  Tensor gains{};        ///< dense f32: a further weight for each expert
  Tensor experts{};      ///< with the gains, i32 [slot, token]

  [[nodiscard]] std::string name() const;
  void list(Operands& operands) const {
    operands.in_place(y, {&residual, &shared});
    operands.reads({&x, &weights, &shared_gate, &gains, &experts});
  }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
