#pragma once

#include <string>

#include "ops/map/chain.hpp"
#include "ops/operation.hpp"
#include "reduce/norm.cuh"

namespace kiln::ops {

using gpu::view::Statistic;

/// sum = before(x) + residual, and y = after(its normalised rows * weight + bias). All but y and x may be left out, and
/// the other inputs repeat.
struct Norm {
  /// Of both chains together.
  static constexpr int most_steps = 64, most_operands = 8;

  Tensor y{}, x{};
  Statistic statistic = Statistic::rms;
  float epsilon = 0;
  Chain before{};
  Tensor residual{}, sum{}, weight{}, bias{};
  Chain after{};

  [[nodiscard]] std::string name() const;
  void list(Operands& operands) const;
  void check() const;
  void plan(Planner& planner) const;

  /// Whether it is an RMS norm with nothing else but a weight, which a product or a rope can do on its way.
  [[nodiscard]] bool is_plain_rms() const;
  [[nodiscard]] bool is_weighted_rms() const { return is_plain_rms() && given(weight); }
};

/// The generated norm that a record names.
[[nodiscard]] jit::Ladder recorded_norm(const jit::Problem& problem);

}  // namespace kiln::ops
