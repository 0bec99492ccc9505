#pragma once

#include <string>

#include "ops/operation.hpp"

namespace kiln::ops {

/// The mask of a sparse attention: y is `mask`, which repeats, at the cells of each row's picks and at its extra cells,
/// and minus infinity elsewhere. A pick or a cell that is out of range is passed over.
struct PickedMask {
  static constexpr std::string_view family = "sort";

  Tensor y{}, mask{}, picks{};
  Tensor scores{};   ///< optional: a pick whose score is minus infinity does not count
  Tensor members{};  ///< optional: a row of cells for each pick. Without it, a pick is a cell
  Tensor extras{};   ///< optional

  [[nodiscard]] static std::string name() { return "picked_mask"; }
  void list(Operands& operands) const { operands.apart(y, {&mask, &picks, &scores, &members, &extras}); }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
