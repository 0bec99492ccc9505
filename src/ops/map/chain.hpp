// A chain of functions that each element passes through. Element-wise operations, norms and products all take one.
#pragma once

#include <vector>

#include "kiln/tensor.hpp"
#include "map/functions.cuh"

namespace kiln::ops {

using gpu::view::Function;
using gpu::view::takes_operand;

struct ChainStep {
  Function function = Function::add;
  Tensor operand{};  ///< repeats
  float a = 0, b = 0;
};

using Chain = std::vector<ChainStep>;

[[nodiscard]] inline bool is_only(const Chain& chain, Function function) {
  return chain.size() == 1 && chain[0].function == function;
}

}  // namespace kiln::ops
