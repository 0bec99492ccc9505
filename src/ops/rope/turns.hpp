#pragma once

#include "ops/rope/rope.hpp"

namespace kiln::ops {

/// y[:, token] = the cosine and sine by which a rope turns each pair of neighbours in a head. Products then turn their
/// own results, and all layers share one such table.
struct Turns {
  Tensor y{};
  Rope rope{};  ///< without parts, and with its `dimensions` given

  [[nodiscard]] static std::string name() { return "turns"; }
  void list(Operands& operands) const { operands.apart(y, {&rope.positions, &rope.frequency_factors}); }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
