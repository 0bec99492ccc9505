// The elements of each matrix that lie within a band around its diagonal.
#pragma once

#include "tile/strided.cuh"

namespace kiln::gpu::view {

struct BandArguments {
  Spread result;
  Strided x;
  int lowest, highest;
};

constexpr GeneralKernel kBand{"band of a matrix", "band<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
namespace kiln::gpu::view {

template <int = 0>
__global__ void __launch_bounds__(kRowThreads) band(const BandArguments a) {
  make_elements(a.result, [&](RowIndex at) {
    return [&a, at, x = row_at(a.x, at)](int column) {
      return load_one(x, column - at.i1 >= a.lowest && column - at.i1 <= a.highest ? column : x.length);
    };
  });
}

}  // namespace kiln::gpu::view
#endif
