#pragma once

#include <string>

#include "ops/operation.hpp"

namespace kiln::ops {

/// y = x, where each element of the two is a single byte, whatever their type says.
struct CopyBytes {
  static constexpr std::string_view family = "shape";

  Tensor y{}, x{};

  [[nodiscard]] static std::string name() { return "copy_bytes"; }
  void list(Operands& operands) const { operands.apart(y, {&x}); }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
