// The parts that activation functions are made of.
#pragma once

#include "arch/approximate.cuh"

namespace kiln::gpu::view {

// The hardware's exponential and reciprocal are right to about 1e-6 of their value, for the arguments that matter.
KILN_INLINE float fast_exp(float x) { return fast_exp2(1.442695041F * x); }

// value * sigmoid(z)
KILN_INLINE float gated(float value, float z) { return value * fast_reciprocal(1 + fast_exp(-z)); }

// Unlike fminf and fmaxf, these keep a NaN.
KILN_INLINE float clamped(float value, float least, float most) { return lesser(greater(value, least), most); }

}  // namespace kiln::gpu::view
