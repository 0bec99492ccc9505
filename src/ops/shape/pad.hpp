#pragma once

#include <string>

#include "ops/operation.hpp"
#include "shape/pad.cuh"

namespace kiln::ops {

using gpu::view::Border;

/// y[i] = x[i - before] in each dimension, where x is continued by its border. y may have any sizes, so this also crops
/// and rolls.
struct Pad {
  static constexpr std::string_view family = "shape";

  Tensor y{}, x{};
  Sizes before{};
  Border border = Border::zeros;

  [[nodiscard]] static std::string name() { return "pad"; }
  void list(Operands& operands) const { operands.apart(y, {&x}); }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
