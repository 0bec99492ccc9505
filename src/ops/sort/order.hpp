// Columns by the size of their elements. Of equal elements the earlier comes first, and a NaN counts as the least.
#pragma once

#include <string>

#include "ops/operation.hpp"

namespace kiln::ops {

/// Each row of y gets the columns of that row of x in order, as many as it holds.
struct Sort {
  static constexpr std::string_view family = "sort";

  Tensor y{}, x{};
  bool upwards = false;

  [[nodiscard]] static std::string name() { return "argsort"; }
  void list(Operands& operands) const { operands.apart(y, {&x}); }
  void check() const;
  void plan(Planner& planner) const;
};

/// Each row of y gets the columns of the greatest elements of that row of x, in a fixed but unstated order.
struct TopK {
  static constexpr std::string_view family = "sort";

  Tensor y{}, x{};

  [[nodiscard]] static std::string name() { return "top_k"; }
  void list(Operands& operands) const { operands.apart(y, {&x}); }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
