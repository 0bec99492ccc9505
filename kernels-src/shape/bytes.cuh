// A copy of single bytes, for what has no whole words.
#pragma once

#include "tile/strided.cuh"

namespace kiln::gpu::view {

struct BytesArguments {
  Spread result;
  Strided x;
};

constexpr GeneralKernel kCopyBytes{"copy of bytes", "copy_bytes<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
namespace kiln::gpu::view {

template <int = 0>
__global__ void __launch_bounds__(kRowThreads) copy_bytes(const BytesArguments a) {
  allow_next_kernel();
  const Place<Spread::kEach, 1> place(a.result.chunks);
  const RowIndex at = a.result.rows.of(place.row);
  const Row x = row_at(a.x, at), y = row_at(a.result.y, at);
  wait_for_previous_kernel();
  u8 bytes[Spread::kEach];
  KILN_UNROLL
  for (int i = 0; i < Spread::kEach; i++)
    bytes[i] = place.column(i) < place.length ? x.data[place.column(i) * x.step] : 0;
  KILN_UNROLL
  for (int i = 0; i < Spread::kEach; i++) {
    if (place.column(i) < place.length) y.data[place.column(i) * y.step] = bytes[i];
  }
}

}  // namespace kiln::gpu::view
#endif
