#pragma once

#include <string>

#include "ops/operation.hpp"

namespace kiln::ops {

/// y[i, ...] = the sum of x[0, ...] to x[i, ...].
struct RunningSum {
  static constexpr std::string_view family = "sort";

  Tensor y{}, x{};

  [[nodiscard]] static std::string name() { return "running_sum"; }
  void list(Operands& operands) const { operands.in_place(y, {&x}); }
  void check() const;
  void plan(Planner& planner) const;
};

/// y's one element is the sum of the one row of x.
struct Total {
  static constexpr std::string_view family = "sort";

  Tensor y{}, x{};

  [[nodiscard]] static std::string name() { return "total"; }
  void list(Operands& operands) const { operands.apart(y, {&x}); }
  void check() const;
  void plan(Planner& planner) const;
};

/// y's one i64 says at how many places two rows of i32 agree.
struct CountEqual {
  static constexpr std::string_view family = "sort";

  Tensor y{}, a{}, b{};

  [[nodiscard]] static std::string name() { return "count_equal"; }
  void list(Operands& operands) const { operands.apart(y, {&a, &b}); }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
