#pragma once

#include <string>
#include <vector>

#include "ops/matmul/rounding.hpp"
#include "ops/operation.hpp"

namespace kiln::ops {

/// kiln::matmul on tensors: `a` is any view, in the file's layout.
struct ViewProduct {
  Tensor y{}, a{}, x{};
  Rounding rounding = Rounding::any;

  [[nodiscard]] static std::string name() { return "view_product"; }
  void list(Operands& operands) const { operands.apart(y, {&a, &x}); }
  void check() const;
  void plan(Planner& planner) const;
  [[nodiscard]] std::vector<jit::Problem> problems() const;
};

}  // namespace kiln::ops
