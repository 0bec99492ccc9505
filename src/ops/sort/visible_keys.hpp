#pragma once

#include <string>

#include "ops/operation.hpp"

namespace kiln::ops {

/// For each row of an f16 mask, the columns that are not minus infinity, and what the mask holds there. Those that have
/// no room are dropped, and the room that is left is padded with -1 and minus infinity. All rows are dense.
struct VisibleKeys {
  static constexpr std::string_view family = "sort";
  Tensor cells{}, biases{};  ///< i32 and f16, [place, row]
  Tensor mask{};
  Tensor cell_of_key{};  ///< optional, i32: what to list in place of each column

  [[nodiscard]] static std::string name() { return "visible_keys"; }
  void list(Operands& operands) const {
    operands.apart(cells, {&mask, &cell_of_key});
    operands.writes(biases);
  }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
