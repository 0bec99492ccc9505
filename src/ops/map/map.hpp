#pragma once

#include <string>

#include "ops/map/chain.hpp"
#include "ops/operation.hpp"

namespace kiln::ops {

/// y = x, which repeats, after a chain of any length.
struct Map {
  Tensor y{}, x{};
  Chain chain{};

  [[nodiscard]] std::string name() const;
  void list(Operands& operands) const;
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
