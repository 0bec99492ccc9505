#pragma once

#include <string>

#include "ops/rope/rope.hpp"

namespace kiln::ops {

/// Multiplies each run of `side` elements by Sylvester's Hadamard matrix, scaled to keep lengths. y and x are dense.
struct Hadamard {
  Tensor y{}, x{};
  int side = 0;  ///< a power of two from 32 to 1024

  [[nodiscard]] static std::string name() { return "hadamard"; }
  void list(Operands& operands) const { operands.in_place(y, {&x}); }
  void check() const;
  void plan(Planner& planner) const;
  [[nodiscard]] static std::vector<jit::Problem> problems() { return {quantised_cache_problem()}; }
};

}  // namespace kiln::ops
