#pragma once

#include <string>

#include "ops/conv/window.hpp"
#include "ops/operation.hpp"

namespace kiln::ops {

/// im2col: y is dense, with a row of [tap, channel] for each position of each image of x.
struct Patches {
  static constexpr std::string_view family = "conv";

  Tensor y{}, x{};
  Window window{};
  Axes positions{1, 1, 1}, taps{1, 1, 1};
  std::int64_t channels = 1;

  [[nodiscard]] static std::string name() { return "patches"; }
  void list(Operands& operands) const { operands.apart(y, {&x}); }
  void check() const;
  void plan(Planner& planner) const;
};

/// col2im: x[c * taps + t, p] is added to y[p * stride + t - padding, c].
struct OverlapAdd {
  static constexpr std::string_view family = "conv";

  Tensor y{}, x{};
  int stride = 1, padding = 0;

  [[nodiscard]] static std::string name() { return "overlap_add"; }
  void list(Operands& operands) const { operands.apart(y, {&x}); }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
