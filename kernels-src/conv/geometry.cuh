// How a window slides over up to three axes, for host and device alike.
#pragma once

#include "tile/strided.cuh"

namespace kiln::gpu::view {

struct Point {
  int at[3];
};

// Numbers the points of a box, and after them whatever comes next: a channel, or an image.
struct BoxNumbering {
  Radix sizes[3];

  [[nodiscard]] KILN_INLINE constexpr int count() const { return sizes[0].size * sizes[1].size * sizes[2].size; }

  // Leaves in `number` what comes next.
  KILN_INLINE Point take(u32& number) const {
    Point point{};
    KILN_UNROLL
    for (int d = 0; d < 3; d++) point.at[d] = sizes[d].inner(number), number = sizes[d].outer(number);
    return point;
  }
};

// Position p reads tap t at p * stride + t * dilation - padding.
struct Sliding {
  BoxNumbering positions, taps;
  Point stride, dilation, padding;

  [[nodiscard]] KILN_INLINE Point origin(const Point& position) const {
    return {{position.at[0] * stride.at[0] - padding.at[0], position.at[1] * stride.at[1] - padding.at[1],
             position.at[2] * stride.at[2] - padding.at[2]}};
  }
  [[nodiscard]] KILN_INLINE Point reach(const Point& tap) const {
    return {{tap.at[0] * dilation.at[0], tap.at[1] * dilation.at[1], tap.at[2] * dilation.at[2]}};
  }
};

// A tensor of three axes and two further dimensions: [point, channel, image], or weights' [tap, input, output].
struct Volumes {
  u8* data;
  i64 strides[3], inner_stride, outer_stride;
  Point sizes;
  Element element;

  [[nodiscard]] KILN_INLINE i64 offset(const Point& p, int inner = 0, int outer = 0) const {
    return p.at[0] * strides[0] + p.at[1] * strides[1] + p.at[2] * strides[2] + inner * inner_stride +
           outer * outer_stride;
  }
  [[nodiscard]] KILN_INLINE bool holds(const Point& p, const Point& moved = {}) const {
    const auto within = [&](int d) { return static_cast<u32>(p.at[d] + moved.at[d]) < static_cast<u32>(sizes.at[d]); };
    return within(0) && within(1) && within(2);
  }
  // One element as a row, which is empty unless it is wanted.
  [[nodiscard]] KILN_INLINE Row one(i64 at, bool wanted) const { return {data + at, 0, wanted, element, false}; }
};

// A transposed convolution is an ordinary one with a channel for each phase of its stride: the results at p * stride
// plus each phase read the same inputs, and differ only in their weights. An ordinary one has one phase.
struct ConvolutionArguments {
  Sliding sliding;
  BoxNumbering phases;
  Volumes y, x, weights;
  int inputs;     // channels
  int outputs;    // channels times phases
  int positions;  // of all images

  // Zero past the last input, output or tap.
  [[nodiscard]] KILN_INLINE Row weight(Point tap, int input, u32 output) const {
    const bool exists = input < inputs && output < static_cast<u32>(outputs);
    spread(tap, output);
    return weights.one(weights.offset(tap, input, static_cast<int>(output)), exists && weights.holds(tap));
  }
  [[nodiscard]] KILN_INLINE Row result(u32 position, u32 output) const {
    const bool exists = position < static_cast<u32>(positions) && output < static_cast<u32>(outputs);
    Point point = sliding.positions.take(position);
    spread(point, output);
    Row row = y.one(y.offset(point, static_cast<int>(output), static_cast<int>(position)), exists && y.holds(point));
    row.element = Element::f32;
    return row;
  }

 private:
  KILN_INLINE void spread(Point& point, u32& output) const {
    if (phases.count() == 1) return;
    const Point phase = phases.take(output);
    KILN_UNROLL
    for (int d = 0; d < 3; d++) point.at[d] = point.at[d] * static_cast<int>(phases.sizes[d].size) + phase.at[d];
  }
};

}  // namespace kiln::gpu::view
