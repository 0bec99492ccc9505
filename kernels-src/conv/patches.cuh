// A row for each position of a window, with all that it sees; and the reverse, which adds overlapping rows up.
#pragma once

#include "conv/geometry.cuh"

namespace kiln::gpu::view {

struct PatchesArguments {
  static constexpr int kEach = 8;  // positions of a thread, which keeps to one column

  Sliding sliding;
  Volumes x;
  u8* y;
  Element element;
  int columns, positions;
  Radix column_blocks;
};

struct OverlapArguments {
  Spread result;  // [time, channel]
  Strided x;      // [channel * taps + tap, position]
  Radix stride;
  int taps, padding;
};

constexpr GeneralKernel kPatches{"patches", "patches<>"};
constexpr GeneralKernel kOverlapAdd{"overlap-add", "overlap_add<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
namespace kiln::gpu::view {

template <int = 0>
__global__ void __launch_bounds__(kRowThreads) patches(const PatchesArguments a) {
  constexpr int kEach = PatchesArguments::kEach;
  struct alignas(16) Origin {
    Point point;
    int offset;  // in floats
  };
  __shared__ Origin origins[kRowThreads];
  allow_next_kernel();
  const int first = (a.column_blocks.outer(blockIdx.x) * blockDim.y + threadIdx.y) * kEach;
  const int column = a.column_blocks.inner(blockIdx.x) * blockDim.x + threadIdx.x;
  if (threadIdx.x < kEach) {
    u32 image = lesser<int>(first + threadIdx.x, a.positions - 1);
    const Point origin = a.sliding.origin(a.sliding.positions.take(image));
    origins[threadIdx.y * kEach + threadIdx.x] = {origin, static_cast<int>(a.x.offset(origin, 0, image) / 4)};
  }
  u32 channel = column;
  const Point reach = a.sliding.reach(a.sliding.taps.take(channel));
  const float* x = reinterpret_cast<const float*>(a.x.data + a.x.offset(reach, channel));
  __syncthreads();
  wait_for_previous_kernel();
  if (column >= a.columns) return;

  float values[kEach];
  KILN_UNROLL
  for (int i = 0; i < kEach; i++) {
    const Origin origin = origins[threadIdx.y * kEach + i];
    values[i] = a.x.holds(origin.point, reach) ? x[origin.offset] : 0;
  }
  const i64 bytes = has_four_bytes(a.element) ? 4 : 2;
  const Row y{a.y + (i64{first} * a.columns + column) * bytes, a.columns * bytes, greater(a.positions - first, 0),
              a.element, false};
  KILN_UNROLL
  for (int i = 0; i < kEach; i++) store_one(y, i, values[i]);
}

template <int = 0>
__global__ void __launch_bounds__(kRowThreads) overlap_add(const OverlapArguments a) {
  make_elements(a.result, [&](RowIndex at) {
    const int first = at.i1 * a.taps;  // declared in the capture, its use in `term` crashes NVRTC 11.8
    return [&a, first](int time) {
      // The latest position that reaches here does so with its earliest tap.
      const int latest = a.stride.outer(time + a.padding), earliest_tap = a.stride.inner(time + a.padding);
      const auto term = [&](int back) {
        const int position = latest - back, tap = earliest_tap + back * a.stride.size;
        const bool exists = tap < a.taps && static_cast<u32>(position) < a.x.sizes[1];
        return load_one(a.x.row(position), exists ? first + tap : a.x.sizes[0]);
      };
      float sum = term(0) + term(1);
#pragma unroll 1
      for (int back = 2; back * a.stride.size < a.taps; back++) sum += term(back);
      return sum;
    };
  });
}

}  // namespace kiln::gpu::view
#endif
