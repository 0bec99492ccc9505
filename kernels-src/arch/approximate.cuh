// Functions of the special function unit, good to about 2^-22. Subnormal results become zero.
#pragma once

#include "arch/base.cuh"

namespace kiln::gpu {

KILN_INLINE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

KILN_INLINE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace kiln::gpu
