#include "ops/conv/planes.hpp"

#include "ops/strided.hpp"

namespace kiln::ops {
namespace {

view::PlaneSliding plane_sliding(const Window& window, const Axes& taps) {
  view::PlaneSliding sliding{};
  for (int d = 0; d < 2; ++d) {
    sliding.taps[d] = static_cast<int>(taps.at(d));
    sliding.stride[d] = static_cast<int>(window.stride.at(d));
    sliding.dilation[d] = static_cast<int>(window.dilation.at(d));
    sliding.padding[d] = static_cast<int>(window.padding.at(d));
  }
  return sliding;
}

void check_planes(const Check& check, const Tensor& y, const Tensor& x, const Window& window, const Axes& taps) {
  check_result(check, y);
  check.shape("x", x, {x.sizes[0], x.sizes[1], y.sizes[2], y.sizes[3]});
  window.check(check, {y.sizes[0], y.sizes[1], 1}, taps);
  (void)check.count("taps", {taps[0], taps[1]});
  (void)check.count("results", {y.sizes[0], y.sizes[1], y.sizes[2], y.sizes[3]});
}

}  // namespace

void Pool::check() const {
  const Check check("pool");
  check.tensor("x", x, Types::floats);
  check_planes(check, y, x, window, taps);
  if (window.dilation != Axes{1, 1, 1}) check.fail("it has no dilation");
}

void Pool::plan(Planner& planner) const {
  if (is_empty(y)) return;
  constexpr std::int64_t most_lanes = 512, enough_threads = 131072;
  const auto count = static_cast<int>(elements_of(y));
  const std::int64_t width = std::min(taps[0], x.sizes[0]);
  const std::int64_t lanes =
      std::max({width / 16, std::min<std::int64_t>(width / 4, enough_threads / count), std::int64_t{1}});
  planner.launch(view::kPool, team_launch(count, static_cast<int>(std::min(lanes, most_lanes))),
                 view::PoolArguments{strided(y), strided(x), view::Radix::of(y.sizes[0]), numbering_of(y), count,
                                     plane_sliding(window, taps), pooling});
}

void DepthwiseConvolution::check() const {
  const Check check("depthwise_convolution");
  check.tensor("x", x, Types::f32);
  check.tensor("the weights", weights, Types::floats);
  check.shape("the weights", weights, {weights.sizes[0], weights.sizes[1], 1, y.sizes[2]});
  check_planes(check, y, x, window, {weights.sizes[0], weights.sizes[1], 1});
}

void DepthwiseConvolution::plan(Planner& planner) const {
  const auto& [data, type, sizes, strides] = y;
  const bool channels_first = sizes[2] > 1 && strides[2] < strides[0];
  const Tensor by_channel{
      data, type, {sizes[2], sizes[0], sizes[1], sizes[3]}, {strides[2], strides[0], strides[1], strides[3]}};
  launch_elements(
      planner, channels_first ? view::kDepthwiseByChannel : view::kDepthwise, channels_first ? by_channel : y,
      view::DepthwiseArguments{
          {}, strided(x), strided(weights), plane_sliding(window, {weights.sizes[0], weights.sizes[1], 1})});
}

}  // namespace kiln::ops
