// The functions that a chain is made of. A new one is a row here: every generated and general kernel then has it.
#pragma once

#include "arch/base.cuh"

// A row is a function's name, whether it takes an operand, and its value. v is the value so far, w is the operand's
// element, and a and b are the step's numbers. Records store a row's place, so new rows go last. The first rows are
// kiln::Op's. GELU's (1 + tanh(u)) / 2 is written as sigmoid(2u), which does not cancel for negative u.
// clang-format off
#define KILN_FUNCTIONS(row)                                                                \
  row(add, true, v + w)                                                                    \
  row(subtract, true, v - w)                                                               \
  row(multiply, true, v * w)                                                               \
  row(divide, true, v / w)                                                                 \
  row(swiglu_oai, true, gated(lesser(v, b), a * lesser(v, b)) * (clamped(w, -b, b) + 1))   \
  row(scale, false, v * a + b)                                                             \
  row(clamp, false, clamped(v, a, b))                                                      \
  row(relu, false, greater(v, 0.0F))                                                       \
  row(silu, false, gated(v, v))                                                            \
  row(gelu, false, gated(v, 1.5957691216F * v * (1 + 0.044715F * v * v)))                  \
  row(gelu_erf, false, v * normal_cdf(v))                                                  \
  row(gelu_quick, false, gated(v, 1.702F * v))                                             \
  row(sigmoid, false, gated(1, v))                                                         \
  row(tanh, false, tanhf(v))                                                               \
  row(square, false, v * v)                                                                \
  row(subtract_from, true, w - v)                                                          \
  row(divide_into, true, w / v)                                                            \
  row(softplus, false, v > 20 ? v : log1pf(fast_exp(v)))                           \
  row(absolute, false, fabsf(v))                                                           \
  row(sign, false, v > 0 ? 1.0F : v < 0 ? -1.0F : 0.0F)                                    \
  row(step, false, v > 0 ? 1.0F : 0.0F)                                                    \
  row(elu, false, v > 0 ? v : expm1f(v))                                                   \
  row(leaky_relu, false, v > 0 ? v : v * a)                                                \
  row(hard_sigmoid, false, hard_ramp(v))                                                   \
  row(hard_swish, false, v * hard_ramp(v))                                                 \
  row(exp, false, expf(v))                                                                 \
  row(expm1, false, expm1f(v))                                                             \
  row(log, false, logf(v))                                                                 \
  row(root, false, sqrtf(v))                                                               \
  row(sine, false, sinpif(2 * turns_of(v)))                                                \
  row(cosine, false, cospif(2 * turns_of(v)))                                              \
  row(floor, false, floorf(v))                                                             \
  row(ceiling, false, ceilf(v))                                                            \
  row(round, false, roundf(v))                                                             \
  row(truncate, false, truncf(v))                                                          \
  row(swiglu_clamped, true, gated(lesser(v, a), lesser(v, a)) * clamped(w, -a, a))         \
  row(xielu_curve, false, v > 0 ? a * v * v : expm1f(lesser(v, b)) - v)                    \
  row(xielu_blend, true, (w > 0 ? v : a * v) + b * w)
// clang-format on

namespace kiln::gpu::view {

#define KILN_ENUMERATOR(name, has_operand, value) name,
enum class Function { KILN_FUNCTIONS(KILN_ENUMERATOR) count };
#undef KILN_ENUMERATOR

KILN_INLINE constexpr bool takes_operand(Function function) {
#define KILN_TEST(name, has_operand, value) (function == Function::name && (has_operand)) ||
  return KILN_FUNCTIONS(KILN_TEST) false;
#undef KILN_TEST
}

// A step's numbers are launch arguments, so layers that differ only in a scale share a kernel.
struct Numbers {
  float a, b;
};

}  // namespace kiln::gpu::view
