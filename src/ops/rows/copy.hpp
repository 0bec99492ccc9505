#pragma once

#include <string>
#include <vector>

#include "ops/operation.hpp"

namespace kiln::ops {

/// Copies elements in their order, and converts them; the shapes may differ.
struct Copy {
  Tensor y{}, x{};

  [[nodiscard]] static std::string name() { return "copy"; }
  void list(Operands& operands) const { operands.in_place(y, {&x}); }
  [[nodiscard]] std::vector<jit::Problem> problems() const;
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
