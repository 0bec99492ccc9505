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
  Spread result;  // [x, y, channel, image], or by channel, [channel, x, y, image]
  Strided x, weights;
  PlaneSliding sliding;
};

constexpr GeneralKernel kPool{"pooling", "pool<>"};
constexpr GeneralKernel kDepthwise{"depthwise convolution", "depthwise<false>"};
constexpr GeneralKernel kDepthwiseByChannel{"depthwise convolution by channel", "depthwise<true>"};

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
    x.data += from[0] * x.step, x.length = greater(to[0] - from[0], 0), x.wide = x.wide && from[0] % 4 == 0;
    each_value<Access::any>(
        x.length, [&](Vec4Place four) { return load<Access::any>(x, four.column); },
        [&](float value) { sum += value, greatest = fmaxf(greatest, value); });
  }
  const int inside = greater(to[0] - from[0], 1) * greater(to[1] - from[1], 1);
  const float result = a.pooling == Pooling::maximum
                           ? team_max<0>(greatest)
                           : team_sum<1>(sum) / (a.pooling == Pooling::mean ? s.taps[0] * s.taps[1] : inside);
  if (threadIdx.x == 0 && team_row() < a.count) store_one(row_at(a.y, at), column, result);
}

// A thread's elements go through a batch of taps together, so that their loads overlap. They lie along a line of the
// image, or with ByChannel at one point of it.
template <bool ByChannel>
__global__ void __launch_bounds__(kRowThreads, kRowBlocks / 2) depthwise(const DepthwiseArguments a) {
  constexpr int kEach = Spread::kEach, kBatch = 5, kWeights = ByChannel ? kEach : 1;
  allow_next_kernel();
  const PlaneSliding& s = a.sliding;
  const Place<kEach, 1> place(a.result.chunks);
  const RowIndex at = a.result.rows.of(place.row);
  const int top = (ByChannel ? at.i2 : at.i1) * s.stride[1] - s.padding[1];
  int lefts[kEach];
  const u8 *corners[kEach], *filters[kWeights];
  KILN_UNROLL
  for (int i = 0; i < kEach; i++) {
    const int own = lesser(place.column(i), place.length - 1), channel = ByChannel ? own : at.i2;
    lefts[i] = (ByChannel ? at.i1 : own) * s.stride[0] - s.padding[0];
    corners[i] = &a.x.at<u8>(lefts[i], top, channel, at.i3);
    filters[i % kWeights] = &a.weights.at<u8>(0, 0, 0, channel);
  }
  wait_for_previous_kernel();
  if (place.first >= place.length) return;

  const bool is_f32 = a.weights.element == Element::f32;
  float sums[kEach] = {};
#pragma unroll 1
  for (int across = 0, down = 0; down < s.taps[1];) {
    float x[kBatch][kEach];
    u32 bits[kBatch][kWeights];
    KILN_UNROLL
    for (int tap = 0; tap < kBatch; tap++) {
      const int right = across * s.dilation[0], below = down * s.dilation[1];
      const bool has_line = down < s.taps[1] && static_cast<u32>(top + below) < a.x.sizes[1];
      const i64 offset = right * a.x.strides[0] + below * a.x.strides[1];
      const i64 weight_offset = across * a.weights.strides[0] + down * a.weights.strides[1];
      KILN_UNROLL
      for (int i = 0; i < kEach; i++) {
        const bool exists = has_line && static_cast<u32>(lefts[i] + right) < a.x.sizes[0];
        x[tap][i] = exists ? *reinterpret_cast<const float*>(corners[i] + offset) : 0;
      }
      KILN_UNROLL
      for (int i = 0; i < kWeights; i++) {
        bits[tap][i] = has_line && is_f32 ? *reinterpret_cast<const u32*>(filters[i] + weight_offset) : 0;
        if (has_line && !is_f32) bits[tap][i] = *reinterpret_cast<const u16*>(filters[i] + weight_offset);
      }
      if (++across == s.taps[0]) across = 0, down++;
    }
    KILN_UNROLL
    for (int i = 0; i < kBatch * kEach; i++) {
      const u32 weight = bits[i / kEach][i % kWeights];
      sums[i % kEach] +=
          x[i / kEach][i % kEach] *
          (a.weights.element == Element::f16 ? half_to_float(weight) : as_float(weight << (is_f32 ? 0 : 16)));
    }
  }
  KILN_UNROLL
  for (int i = 0; i < kEach; i++) store_one(row_at(a.result.y, at), place.column(i), sums[i]);
}

}  // namespace kiln::gpu::view
#endif
