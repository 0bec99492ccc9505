#pragma once

#include <string>

#include "ops/operation.hpp"

namespace kiln::ops {

/// Holds the stream up. It counts as writing `after`, so that it keeps its place among the steps that use that.
struct Sleep {
  static constexpr std::string_view family = "shape";

  Tensor after{};
  int microseconds = 0;

  [[nodiscard]] static std::string name() { return "sleep"; }
  void list(Operands& operands) const { operands.writes(after); }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
