#pragma once

#include <string>

#include "kiln/layers.hpp"
#include "ops/operation.hpp"

namespace kiln::ops {

struct Softmax : kiln::Softmax {
  [[nodiscard]] static std::string name() { return "softmax"; }
  void list(Operands& operands) const {
    operands.in_place(y, {&x, &mask});
    operands.reads({&sinks});
  }
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
