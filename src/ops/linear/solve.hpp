#pragma once

#include <string>

#include "ops/operation.hpp"

namespace kiln::ops {

/// The y for which a y = b, where only the diagonal of `a` and what lies below it count. All are f32 [column, row].
struct SolveTriangular {
  static constexpr std::string_view family = "linear";

  Tensor y{}, a{}, b{};

  [[nodiscard]] static std::string name() { return "solve"; }
  void list(Operands& operands) const { operands.apart(y, {&a, &b}); }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
