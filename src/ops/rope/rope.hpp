#pragma once

#include <string>

#include "kiln/layers.hpp"
#include "ops/operation.hpp"

namespace kiln::ops {

struct Rope : kiln::Rope {
  [[nodiscard]] std::string name() const;
  void list(Operands& operands) const;
  void check() const;
  void plan(Planner& planner) const;

  [[nodiscard]] bool has_norm() const;

  /// Whether the two give each position the same angles, and could be one launch.
  [[nodiscard]] bool turns_like(const Rope& other) const;
};

}  // namespace kiln::ops
