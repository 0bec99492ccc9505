// A tensor moved along each dimension, within a result of any size.
#pragma once

#include "tile/strided.cuh"

namespace kiln::gpu::view {

// What lies beyond a tensor's ends.
enum class Border {
  zeros,
  wrap,     // the tensor again
  reflect,  // its mirror image, in which the end itself does not appear again
};

struct PadArguments {
  Spread result;
  Strided x;
  int before[4];     // to wrap, it is not positive
  Radix periods[4];  // x's sizes
  Border border;
};

constexpr GeneralKernel kPad{"padding", "pad<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
namespace kiln::gpu::view {

// With zeros, the coordinate may lie outside x.
KILN_INLINE int source_coordinate(const PadArguments& a, int dimension, int coordinate) {
  const int moved = coordinate - a.before[dimension], last = a.x.sizes[dimension] - 1;
  if (a.border == Border::wrap) return a.periods[dimension].inner(moved);
  return a.border == Border::reflect ? last - abs(last - abs(moved)) : moved;
}

template <int = 0>
__global__ void __launch_bounds__(kRowThreads) pad(const PadArguments a) {
  make_elements(a.result, [&](RowIndex at) {
    const u32 i1 = source_coordinate(a, 1, at.i1), i2 = source_coordinate(a, 2, at.i2),
              i3 = source_coordinate(a, 3, at.i3);
    Row x = a.x.row(i1, i2, i3);
    if (i1 >= a.x.sizes[1] || i2 >= a.x.sizes[2] || i3 >= a.x.sizes[3]) x.length = 0;
    return [&a, x](int column) { return load_one(x, source_coordinate(a, 0, column)); };
  });
}

}  // namespace kiln::gpu::view
#endif
