#pragma once

#include <string>

#include "ops/operation.hpp"

namespace kiln::ops {

/// y[:, token] = the sum of x[:, slot, token] * weights[slot, token], plus the optional residual.
struct CombineExperts {
  Tensor y{}, x{}, weights{}, residual{};

  [[nodiscard]] std::string name() const { return std::string("combine") + if_given(residual, "+residual"); }
  void list(Operands& operands) const {
    operands.in_place(y, {&residual});
    operands.reads({&x, &weights});
  }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
