// A tensor at another resolution. Its first two dimensions are filtered, and in the others the nearest plane is taken.
#pragma once

#include "tile/strided.cuh"

namespace kiln::gpu::view {

enum class Filter {
  nearest,
  linear,
  cubic,     // Keys' kernel with a = -0.75
  triangle,  // linear, but as wide as a pixel of the result if that is larger, against aliasing
};

struct ResizeArguments {
  Spread result;
  Strided x;
  float factors[4];
  float center;  // of a pixel: 0.5, or 0 to align the corners
  Filter filter;
};

constexpr GeneralKernel kResize{"resizing", "resize<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
namespace kiln::gpu::view {

// The pixels that one coordinate of the result is made of. Those beyond the ends repeat the ends.
struct Taps {
  int first, end;
  float middle, steepness = 1;

  KILN_INLINE Taps(const ResizeArguments& a, int dimension, int coordinate, Filter filter) {
    const float factor = a.factors[dimension], place = (coordinate + a.center) / factor;
    middle = place - a.center;
    if (filter == Filter::nearest) {
      first = coordinate / factor, end = first + 1, middle = first;
    } else if (filter == Filter::triangle) {
      const float support = fmaxf(1, 1 / factor);
      first = greater<int>(place - support + a.center, 0);
      end = lesser<int>(place + support + a.center, a.x.sizes[dimension]);
      steepness = 1 / support;
    } else {
      const int reach = filter == Filter::cubic ? 2 : 1;
      first = __float2int_rd(middle) + 1 - reach, end = first + 2 * reach;
    }
  }

  [[nodiscard]] KILN_INLINE float weight(int pixel, Filter filter) const {
    const float d = fabsf(pixel - middle) * steepness;
    if (filter != Filter::cubic) return fmaxf(1 - d, 0);
    return d <= 1 ? (1.25F * d - 2.25F) * d * d + 1 : -0.75F * (d - 1) * (d - 2) * (d - 2);
  }
};

template <int = 0>
__global__ void __launch_bounds__(kRowThreads) resize(const ResizeArguments a) {
  const auto inside = [&](int dimension, int pixel) { return greater(0, lesser(pixel, a.x.sizes[dimension] - 1)); };
  make_elements(a.result, [&](RowIndex at) {
    const int i2 = inside(2, at.i2 / a.factors[2]), i3 = inside(3, at.i3 / a.factors[3]);
    return [&, i2, i3, down = Taps(a, 1, at.i1, a.filter)](int column) {
      const Taps across(a, 0, column, a.filter);
      float sum = 0, total = 0;
#pragma unroll 1
      for (int line = down.first; line < down.end; line++) {
#pragma unroll 1
        for (int pixel = across.first; pixel < across.end; pixel++) {
          const float weight = down.weight(line, a.filter) * across.weight(pixel, a.filter);
          sum += weight * load_one(a.x.row(inside(1, line), i2, i3), inside(0, pixel));
          total += weight;
        }
      }
      return a.filter == Filter::triangle && total > 0 ? sum / total : sum;
    };
  });
}

}  // namespace kiln::gpu::view
#endif
