#pragma once

#include <string>

#include "kiln/layers.hpp"
#include "ops/operation.hpp"

namespace kiln::ops {

/// Chooses each token's experts. Without weights, and with a slot for every expert, it sorts.
struct Routing : kiln::Routing {
  /// Optional: the logit of a shared expert's gate, y[0, token] = weights . x[token]. All are f32, in aligned rows.
  struct SharedGate {
    Tensor y{}, x{}, weights{};
  } gate{};

  [[nodiscard]] std::string name() const {
    return given(weights) ? std::string("route") + if_given(bias, "+bias") + if_given(gate.y, "+gate") : "sort";
  }
  void list(Operands& operands) const {
    operands.apart(experts, {&logits, &bias});
    operands.writes(weights);
    operands.apart(gate.y, {&gate.x, &gate.weights});
  }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
