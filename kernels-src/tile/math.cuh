// The parts that activation functions are made of.
#pragma once

#include "arch/approximate.cuh"

namespace kiln::gpu::view {

// The hardware's exponential and reciprocal are right to about 1e-6 of their value, for the arguments that matter.
KILN_INLINE float fast_exp(float x) { return fast_exp2(1.442695041F * x); }

// value * sigmoid(z)
KILN_INLINE float gated(float value, float z) { return value * fast_reciprocal(1 + fast_exp(-z)); }

// The standard normal distribution function, to about 2e-7, by formula 7.1.26 of Abramowitz and Stegun. erff() has
// too many instructions to keep up with memory on 16-bit tensors.
KILN_INLINE float normal_cdf(float x) {
  const float t = fast_reciprocal(1 + 0.3275911F * 0.7071067812F * fabsf(x));
  const float series =
      t * (0.254829592F + t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
  const float tail = series * fast_exp2(-0.7213475204F * x * x - 1);
  return x > 0 ? 1 - tail : tail;
}

// Unlike fminf and fmaxf, these keep a NaN.
KILN_INLINE float clamped(float value, float least, float most) { return lesser(greater(value, least), most); }

// A straight line from 0 at -3 to 1 at 3.
KILN_INLINE float hard_ramp(float x) { return clamped((x + 3) * (1 / 6.0F), 0, 1); }

// An angle in turns, less its whole turns. sinf() would keep a table in local memory for this.
KILN_INLINE float turns_of(float radians) {
  constexpr float kHigh = 0.15915494F, kLow = 6.4206382e-9F;  // together, 1 / (2 pi)
  return fmaf(radians, kLow, fmaf(radians, kHigh, -rintf(radians * kHigh)));
}

}  // namespace kiln::gpu::view
