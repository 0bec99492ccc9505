#pragma once

#include <string>

#include "ops/operation.hpp"

namespace kiln::ops {

/// y is `first` and then `second`, along one dimension. All have one type, whose bits are kept.
struct Concat {
  Tensor y{}, first{}, second{};
  int dimension = 0;

  [[nodiscard]] static std::string name() { return "concat"; }
  void list(Operands& operands) const { operands.apart(y, {&first, &second}); }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
