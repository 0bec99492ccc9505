#pragma once

#include <string>

#include "conv/resize.cuh"
#include "ops/operation.hpp"

namespace kiln::ops {

using gpu::view::Filter;

/// x at y's resolution.
struct Resize {
  static constexpr std::string_view family = "conv";

  Tensor y{}, x{};
  Filter filter = Filter::nearest;
  bool aligns_corners = false;  ///< the middles of the corner pixels meet, and not their outer edges

  [[nodiscard]] static std::string name() { return "resize"; }
  void list(Operands& operands) const { operands.apart(y, {&x}); }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
