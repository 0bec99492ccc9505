// Windows that slide over each plane of a tensor alone: pooling, and the depthwise convolution.
#pragma once

#include "tile/strided.cuh"

namespace kiln::gpu::view {

struct PlaneSliding {
  int taps[2], stride[2], dilation[2], padding[2];
};

enum class Pooling {
  maximum,
  mean,         // over the whole window, with zeros for the padding
  mean_inside,  // over what it holds of the tensor
};

struct PoolArguments {
  Strided y, x;
  Radix columns;
  RowNumbering rows;
  int count;
  PlaneSliding sliding;
  Pooling pooling;
};

struct DepthwiseArguments {
  Spread result;  // [x, y, channel, image], or with `channels_first`, [channel, x, y, image]
  Strided x, weights;
  PlaneSliding sliding;
  bool channels_first;
};

constexpr GeneralKernel kPool{"pooling", "pool<>"};
constexpr GeneralKernel kDepthwise{"depthwise convolution", "depthwise<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "tile/team.cuh"

namespace kiln::gpu::view {

// A team takes a window.
template <int = 0>
__global__ void __launch_bounds__(kMaxTeam) pool(const PoolArguments a) {
  constexpr float kLeast = -3.402823466e38F;
  allow_next_kernel();
  const PlaneSliding& s = a.sliding;
  const u32 number = lesser<u32>(team_row(), a.count - 1);
  const int column = a.columns.inner(number);
  const RowIndex at = a.rows.of(a.columns.outer(number));
  const int left = column * s.stride[0] - s.padding[0], top = at.i1 * s.stride[1] - s.padding[1];
  const int from[2] = {greater(left, 0), greater(top, 0)};
  const int to[2] = {lesser(left + s.taps[0], a.x.sizes[0]), lesser(top + s.taps[1], a.x.sizes[1])};
  wait_for_previous_kernel();

  float sum = 0, greatest = kLeast;
  for (int line = from[1]; line < to[1]; line++) {
    Row x = a.x.row(line, at.i2, at.i3);
    x.length = greater(to[0], 0);
    for (int first = from[0] + threadIdx.x; first < to[0]; first += 4 * blockDim.x) {
      const Vec4 values = make_vec4([&](int i) { return load_one(x, first + i * blockDim.x); });
      KILN_UNROLL
      for (int i = 0; i < 4; i++) {
        sum += values.at[i];
        if (first + i * blockDim.x < to[0]) greatest = fmaxf(greatest, values.at[i]);
      }
    }
  }
  const int inside = greater(to[0] - from[0], 1) * greater(to[1] - from[1], 1);
  const float result = a.pooling == Pooling::maximum
                           ? team_max<0>(greatest)
                           : team_sum<1>(sum) / (a.pooling == Pooling::mean ? s.taps[0] * s.taps[1] : inside);
  if (threadIdx.x == 0 && team_row() < a.count) store_one(row_at(a.y, at), column, result);
}

// A thread's elements go through the taps together, so that their loads overlap.
template <int = 0>
__global__ void __launch_bounds__(kRowThreads, kRowBlocks / 2) depthwise(const DepthwiseArguments a) {
  constexpr int kEach = Spread::kEach;
  allow_next_kernel();
  const PlaneSliding& s = a.sliding;
  const Place<kEach, 1> place(a.result.chunks);
  const RowIndex at = a.result.rows.of(place.row);
  const bool by_channel = a.channels_first;
  const int channel = by_channel ? place.first : at.i2;
  const int left = (by_channel ? at.i1 : place.first) * s.stride[0] - s.padding[0];
  const int top = (by_channel ? at.i2 : at.i1) * s.stride[1] - s.padding[1];
  // From one of the thread's elements to the next.
  const int column_step = by_channel ? 0 : blockDim.x * s.stride[0];
  const i64 x_step = by_channel ? blockDim.x * a.x.strides[2] : column_step * a.x.strides[0];
  wait_for_previous_kernel();
  if (place.first >= place.length) return;

  float sums[kEach] = {};
  for (int down = 0; down < s.taps[1]; down++) {
    const u32 line = top + down * s.dilation[1];
    if (line >= a.x.sizes[1]) continue;
    const u8* x = &a.x.at<u8>(left, line, channel, at.i3);
    Row weights = a.weights.row(down, 0, channel);
#pragma unroll 3
    for (int across = 0; across < s.taps[0]; across++, x += s.dilation[0] * a.x.strides[0]) {
      float weight = load_one(weights, across);
      KILN_UNROLL
      for (int i = 0; i < kEach; i++) {
        const u32 column = left + across * s.dilation[0] + i * column_step;
        const bool exists = place.column(i) < place.length;
        if (by_channel && i > 0 && exists) weight = load_one(a.weights.row(down, 0, place.column(i)), across);
        sums[i] += weight * (exists && column < a.x.sizes[0] ? *reinterpret_cast<const float*>(x + i * x_step) : 0);
      }
    }
  }
  KILN_UNROLL
  for (int i = 0; i < kEach; i++) store_one(row_at(a.result.y, at), place.column(i), sums[i]);
}

}  // namespace kiln::gpu::view
#endif
