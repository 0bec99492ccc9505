#pragma once

#include <string>

#include "ops/operation.hpp"

namespace kiln::ops {

/// y[i, ...] = start + i * step. With a step of 0 it fills.
struct Ramp {
  static constexpr std::string_view family = "shape";

  Tensor y{};
  float start = 0, step = 0;

  [[nodiscard]] std::string name() const { return step == 0 ? "fill" : "ramp"; }
  void list(Operands& operands) const { operands.writes(y); }
  void check() const;
  void plan(Planner& planner) const;
};

/// A row of y for each time: cosines and then sines, whose frequencies fall from 1 towards 1 / longest_period.
struct TimestepEmbedding {
  static constexpr std::string_view family = "shape";

  Tensor y{}, times{};
  float longest_period = 10000;

  [[nodiscard]] static std::string name() { return "timestep_embedding"; }
  void list(Operands& operands) const { operands.apart(y, {&times}); }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
