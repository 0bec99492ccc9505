#pragma once

#include <limits>
#include <string>

#include "ops/operation.hpp"

namespace kiln::ops {

/// y is x where the column less the row is from `lowest` to `highest`, and zero elsewhere. An x of one row stands for
/// all rows, which makes a diagonal matrix of a vector.
struct Band {
  static constexpr std::string_view family = "shape";

  Tensor y{}, x{};
  int lowest = std::numeric_limits<int>::min(), highest = std::numeric_limits<int>::max();

  [[nodiscard]] static std::string name() { return "band"; }
  void list(Operands& operands) const { operands.in_place(y, {&x}); }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
