#pragma once

#include <string>

#include "ops/recurrent/short_convolution.hpp"
#include "recurrent/delta_layer.cuh"

namespace kiln::ops {

using gpu::view::LengthNorm;

/// All that lies between the products of a delta net's layer, for up to 8 tokens and heads of 128, in one launch:
///
///   q, k, v = the convolution, whose channels are theirs in this order; q and k are then brought to one length
///   r = the delta Recurrence with the gate softplus(alpha + alpha_bias) * decay and the rate sigmoid(beta)
///   y = the RMS norm of each head of r * norm_weight * silu(z)
struct DeltaLayer {
  static constexpr std::string_view family = "recurrent";

  Tensor y{}, z{};                 ///< [channel, head, token, sequence]
  ShortConvolution convolution{};  ///< with a history. Its y only gives the shape, and is not written
  LengthNorm length_norm{};
  Tensor alpha{}, beta{};  ///< [head, token, sequence]
  Tensor alpha_bias{}, decay{};
  States states{};
  float scale = 1;
  Tensor norm_weight{};
  float epsilon = 0;

  [[nodiscard]] static std::string name() { return "delta_layer"; }
  void list(Operands& operands) const;
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
