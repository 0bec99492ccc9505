// What the operations with a sliding window share.
#pragma once

#include <array>

#include "conv/geometry.cuh"
#include "ops/check.hpp"

namespace kiln::ops {

using Axes = std::array<std::int64_t, 3>;

/// Position p reads tap t at p * stride + t * dilation - padding, on each of the first `axes` dimensions. A tensor's
/// next two dimensions are its channels and its images. With three axes, they share the last, channels innermost.
struct Window {
  int axes = 2;
  Axes stride{1, 1, 1}, padding{}, dilation{1, 1, 1};

  /// The sizes of a tensor along the axes, and 1 for those that there are not.
  [[nodiscard]] Axes extent(const Tensor& tensor) const;

  /// `inner` is how many channels there are, or for weights, how many of their inner kind.
  [[nodiscard]] gpu::view::Volumes volumes(const Tensor& tensor, std::int64_t inner) const;

  /// The size of the dimension after the channels.
  [[nodiscard]] std::int64_t outer(const Tensor& tensor, std::int64_t inner) const;

  [[nodiscard]] gpu::view::Sliding sliding(const Axes& positions, const Axes& taps) const;

  /// That every coordinate which a position reads can be counted.
  void check(const Check& check, const Axes& positions, const Axes& taps) const;
};

[[nodiscard]] gpu::view::BoxNumbering box_of(const Axes& sizes);

/// The kernels count the floats of x in 32 bits.
void check_window_input(const Check& check, const Tensor& x);

}  // namespace kiln::ops
