// Windows of two axes that slide over each plane of x alone.
#pragma once

#include <string>

#include "conv/planes.cuh"
#include "ops/conv/window.hpp"
#include "ops/operation.hpp"

namespace kiln::ops {

using gpu::view::Pooling;

struct Pool {
  static constexpr std::string_view family = "conv";

  Tensor y{}, x{};
  Window window{};  ///< without dilation
  Axes taps{1, 1, 1};
  Pooling pooling = Pooling::maximum;

  [[nodiscard]] static std::string name() { return "pool"; }
  void list(Operands& operands) const { operands.apart(y, {&x}); }
  void check() const;
  void plan(Planner& planner) const;
};

/// The weights are [tap across, tap down, 1, channel].
struct DepthwiseConvolution {
  static constexpr std::string_view family = "conv";

  Tensor y{}, x{}, weights{};
  Window window{};

  [[nodiscard]] static std::string name() { return "depthwise_convolution"; }
  void list(Operands& operands) const { operands.apart(y, {&x, &weights}); }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
