// Results that follow from their coordinates: a straight line, and waves of falling frequency.
#pragma once

#include "tile/strided.cuh"

namespace kiln::gpu::view {

struct RampArguments {
  Spread result;
  float start, step;
};

struct WavesArguments {
  Spread result;  // the cosines; each sine lies `half` columns further
  Strided times;
  int half, length;
  float log2_ratio;  // of two neighbouring frequencies
};

constexpr GeneralKernel kRamp{"ramp", "ramp<>"};
constexpr GeneralKernel kWaves{"timestep embedding", "waves<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "tile/math.cuh"

namespace kiln::gpu::view {

template <int = 0>
__global__ void __launch_bounds__(kRowThreads) ramp(const RampArguments a) {
  make_elements(a.result, [&](RowIndex) { return [&](int column) { return fmaf(a.step, column, a.start); }; });
}

template <int = 0>
__global__ void __launch_bounds__(kRowThreads) waves(const WavesArguments a) {
  make_elements(a.result, [&](RowIndex at) {
    Row y = row_at(a.result.y, at);
    y.length = a.length;
    y.step = sizeof(float);
    y.element = Element::f32;
    return [&a, y, time = a.times.at(at.i1)](int column) {
      // Where the length is odd, the last column is zero.
      if (column == 0) store_one(y, 2 * a.half, 0);
      if (a.half == 0) return 0.0F;
      const float angle = 6.283185307F * turns_of(time * fast_exp2(column * a.log2_ratio));
      store_one(y, a.half + column, __sinf(angle));
      return __cosf(angle);
    };
  });
}

}  // namespace kiln::gpu::view
#endif
