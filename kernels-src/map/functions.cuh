// Functions of one element.
#pragma once

#include "arch/approximate.cuh"
#include "tile/arguments.cuh"

namespace kiln::gpu::view {

// The hardware's exponential and reciprocal are right to about 1e-6 of their value, for the arguments that matter.
KILN_INLINE float fast_exp(float x) { return fast_exp2(1.442695041F * x); }

// value * sigmoid(z)
KILN_INLINE float gated(float value, float z) { return value * fast_reciprocal(1 + fast_exp(-z)); }

// Unlike fminf and fmaxf, these keep a NaN.
KILN_INLINE float clamped(float value, float least, float most) { return lesser(greater(value, least), most); }

template <Op Kind>
KILN_INLINE float apply(float v, float operand, float a, float b) {
  if constexpr (Kind == Op::add) return v + operand;
  if constexpr (Kind == Op::subtract) return v - operand;
  if constexpr (Kind == Op::multiply) return v * operand;
  if constexpr (Kind == Op::divide) return v / operand;
  if constexpr (Kind == Op::swiglu_oai) return gated(lesser(v, b), a * lesser(v, b)) * (clamped(operand, -b, b) + 1);
  if constexpr (Kind == Op::scale) return v * a + b;
  if constexpr (Kind == Op::clamp) return clamped(v, a, b);
  if constexpr (Kind == Op::relu) return greater(v, 0.0F);
  if constexpr (Kind == Op::silu) return gated(v, v);
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
  if constexpr (Kind == Op::gelu) return gated(v, 1.5957691216F * v * (1 + 0.044715F * v * v));
  if constexpr (Kind == Op::gelu_erf) return 0.5F * v * (1 + erff(0.7071067812F * v));
  if constexpr (Kind == Op::gelu_quick) return gated(v, 1.702F * v);
  if constexpr (Kind == Op::sigmoid) return gated(1, v);
  if constexpr (Kind == Op::tanh) return tanhf(v);
}

}  // namespace kiln::gpu::view
