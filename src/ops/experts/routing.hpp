#pragma once

#include <string>

#include "kiln/layers.hpp"
#include "ops/operation.hpp"

namespace kiln::ops {

/// Chooses each token's experts. Without weights, and with a slot for every expert, it sorts.
struct Routing : kiln::Routing {
  [[nodiscard]] std::string name() const {
    return given(weights) ? std::string("route") + if_given(bias, "+bias") : "sort";
  }
  void list(Operands& operands) const {
    operands.apart(experts, {&logits, &bias});
    operands.writes(weights);
  }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
