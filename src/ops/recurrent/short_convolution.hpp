#pragma once

#include <string>

#include "ops/recurrent/states.hpp"
#include "recurrent/short_convolution.cuh"

namespace kiln::ops {

/// Each channel of y is a weighted sum of its last few tokens in x, plus a bias, and perhaps through SiLU. All are f32,
/// and y and x are [channel, token, sequence].
struct ShortConvolution {
  static constexpr std::string_view family = "recurrent";

  Tensor y{}, x{};
  Tensor weights{};  ///< [tap, channel], with up to 16 taps, the earliest first
  Tensor bias{};     ///< optional
  bool silu = false;
  /// The tokens before x, as [channel][taps - 1], for up to 4 taps. Without them, x starts with those.
  States history{};

  [[nodiscard]] std::string name() const;
  void list(Operands& operands) const;
  void check() const;
  void plan(Planner& planner) const;

  /// For an operation that contains this one.
  void list_inputs(Operands& operands) const;
  [[nodiscard]] gpu::view::ShortConvolutionArguments arguments(Planner& planner) const;
};

}  // namespace kiln::ops
