#pragma once

#include <string>

#include "ops/conv/window.hpp"
#include "ops/operation.hpp"

namespace kiln::ops {

/// y and x are f32 [point, channel, image], and the weights [tap, input, output]. A transposed one has weights of
/// [tap, output, input], and adds x[p] times tap t to y[p * stride + t].
struct Convolution {
  static constexpr std::string_view family = "conv";

  Tensor y{}, x{}, weights{};
  Window window{};
  std::int64_t inputs = 0;  ///< channels
  bool transposed = false;
  bool may_round = true;  ///< x and the weights to f16, where tensor cores pay

  [[nodiscard]] static std::string name() { return "convolution"; }
  void list(Operands& operands) const { operands.apart(y, {&x, &weights}); }
  void check() const;
  void plan(Planner& planner) const;
};

[[nodiscard]] jit::Ladder convolution_ladder(const Profile& profile);

}  // namespace kiln::ops
