// A chain of functions, as the emitter prints it for element-wise kernels, norms and products.
#pragma once

#include "map/functions.cuh"
#include "tile/math.cuh"

namespace kiln::gpu::view {

template <Function F>
KILN_INLINE float apply(float v, float w, Numbers numbers) {
  [[maybe_unused]] const float a = numbers.a, b = numbers.b;
#define KILN_CASE(name, has_operand, value) \
  if constexpr (F == Function::name) return value;
  KILN_FUNCTIONS(KILN_CASE)
#undef KILN_CASE
}

template <Function... Steps>
struct Chain {
  static constexpr int kSteps = sizeof...(Steps), kOperands = (0 + ... + takes_operand(Steps));

  // operand(i) is the element of the i-th step that takes an operand.
  template <class OperandOf>
  static KILN_INLINE float run(float value, const Numbers* numbers, const OperandOf& operand) {
    [[maybe_unused]] int step = 0, taken = 0;
    ((value = apply<Steps>(value, takes_operand(Steps) ? operand(taken++) : 0, numbers[step++])), ...);
    return value;
  }
};

}  // namespace kiln::gpu::view
