// The rules of the nodes that slide a window over an image or a sound.
#include "ggml/rules.hpp"
#include "ops/conv/convolution.hpp"
#include "ops/conv/patches.hpp"
#include "ops/conv/planes.hpp"
#include "ops/conv/resize.hpp"
#include "ops/shape/series.hpp"

namespace kiln::ggml {
namespace {

/// The parameters start with `listed` strides, as many paddings, and as many dilations.
ops::Window window_of(Node& node, int axes, int listed) {
  ops::Window window{axes};
  for (int d = 0; d < listed; ++d) {
    const int stride = node.integer(d), padding = node.integer(listed + d), dilation = node.integer(2 * listed + d);
    if (d < axes)
      std::tie(window.stride.at(d), window.padding.at(d), window.dilation.at(d)) = std::tie(stride, padding, dilation);
  }
  return window;
}

void patches(Node& node) {
  constexpr int has_two_axes = 6;
  const ops::Window window = window_of(node, node.integer(has_two_axes) == 1 ? 2 : 1, 2);
  const Tensor x = node.source(1), y = node.result();
  node.emit(ops::Patches{y,
                         x,
                         window,
                         {y.sizes[1], window.axes == 2 ? y.sizes[2] : 1, 1},
                         window.extent({.sizes = node.sizes_of_source(0)}),
                         x.sizes.at(window.axes)});
}

void patches_3d(Node& node) {
  constexpr int channels = 9;
  const ops::Window window = window_of(node, 3, 3);
  const Tensor x = node.source(1), y = node.result();
  const std::int64_t images = std::max<std::int64_t>(window.outer(x, node.integer(channels)), 1);
  node.emit(ops::Patches{y,
                         x,
                         window,
                         {y.sizes[1], y.sizes[2], y.sizes[3] / images},
                         window.extent({.sizes = node.sizes_of_source(0)}),
                         node.integer(channels)});
}

void overlap_add(Node& node) {
  constexpr int stride = 0, channels = 1, padding = 2;
  node.ignore_parameters({channels});
  const Tensor x = node.source(0);
  node.emit(ops::OverlapAdd{node.result(), x, node.integer(stride), node.integer(padding)});
}

template <int Axes>
void convolution(Node& node) {
  constexpr int inputs = 9, images = 10, outputs = 11;
  if (Axes == 3) node.ignore_parameters({images, outputs});
  const Tensor weights = node.possibly_empty_source(0), x = node.source(1);
  const ops::Window window = window_of(node, Axes, Axes);
  const ops::Convolution step{node.result(), x, weights, window, Axes == 3 ? node.integer(inputs) : x.sizes[2]};
  ops::is_empty(weights) ? node.emit(ops::Ramp{step.y}) : node.emit(step);
}

/// ggml holds the one for sound to the precision of f32.
template <int Axes>
void transposed_convolution(Node& node) {
  const std::int64_t stride = node.integer(0);
  const ops::Window window = Axes == 1 ? window_of(node, 1, 1) : ops::Window{2, {stride, stride, 1}};
  const Tensor weights = node.source(0), x = node.source(1);
  node.emit(ops::Convolution{.y = node.result(),
                             .x = x,
                             .weights = weights,
                             .window = window,
                             .inputs = x.sizes[Axes],
                             .transposed = true,
                             .may_round = Axes == 2});
}

void depthwise(Node& node) {
  const Tensor weights = node.source(0), x = node.source(1);
  node.emit(ops::DepthwiseConvolution{node.result(), x, weights, window_of(node, 2, 2)});
}

template <int Axes>
void pool(Node& node) {
  constexpr int kind = 0, maximum = 0, mean = 1;
  require(node.integer(kind) == maximum || node.integer(kind) == mean, "of an unknown kind");
  const Tensor x = node.source(0);
  ops::Pool pool{node.result(), x};
  if (node.integer(kind) == mean) pool.pooling = Axes == 1 ? ops::Pooling::mean_inside : ops::Pooling::mean;
  for (int d = 0; d < Axes; ++d) {
    pool.taps.at(d) = node.integer(1 + d);
    pool.window.stride.at(d) = node.integer(1 + Axes + d);
    pool.window.padding.at(d) = node.integer(1 + 2 * Axes + d);
  }
  node.emit(pool);
}

void resize(Node& node) {
  constexpr unsigned aligns_corners = 1U << 8U, antialiases = 1U << 9U;
  const unsigned flags = node.integer(0), mode = flags & ~(aligns_corners | antialiases);
  require(mode <= static_cast<unsigned>(ops::Filter::cubic), "in an unknown mode");
  auto filter = static_cast<ops::Filter>(mode);
  if (filter == ops::Filter::linear && (flags & antialiases) != 0) filter = ops::Filter::triangle;
  const Tensor x = node.source(0);
  node.emit(ops::Resize{node.result(), x, filter, (flags & aligns_corners) != 0});
}

}  // namespace

Rules window_rules() {
  return {
      {"IM2COL", patches},
      {"IM2COL_3D", patches_3d},
      {"COL2IM_1D", overlap_add},
      {"CONV_2D", convolution<2>},
      {"CONV_3D", convolution<3>},
      {"CONV_TRANSPOSE_1D", transposed_convolution<1>},
      {"CONV_TRANSPOSE_2D", transposed_convolution<2>},
      {"CONV_2D_DW", depthwise},
      {"POOL_1D", pool<1>},
      {"POOL_2D", pool<2>},
      {"UPSCALE", resize},
  };
}

}  // namespace kiln::ggml
