#pragma once

#include <string>

#include "ops/operation.hpp"

namespace kiln::ops {

/// y[0, i, j, k] = the sum of x[:, i, j, k], times the factor.
struct SumRows {
  Tensor y{}, x{};
  float factor = 1;

  [[nodiscard]] static std::string name() { return "sum_rows"; }
  void list(Operands& operands) const { operands.apart(y, {&x}); }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
