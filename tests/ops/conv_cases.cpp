// Windows that slide over images and sounds.
#include <cmath>

#include "ops/conv/convolution.hpp"
#include "ops/conv/patches.hpp"
#include "ops/conv/planes.hpp"
#include "ops/conv/resize.hpp"
#include "ops/harness.hpp"

namespace kiln::test {
namespace {

using enum Format;
using ops::Axes;
using ops::Window;
using std::int64_t;

/// The sizes or the index of a tensor of [point, inner, outer].
Index joined(const Window& window, const Axes& p, int64_t inner, int64_t outer, int64_t inners, bool of_sizes = false) {
  if (window.axes == 1) return {p[0], inner, outer, of_sizes ? 1 : 0};
  if (window.axes == 2) return {p[0], p[1], inner, outer};
  return {p[0], p[1], p[2], of_sizes ? inner * outer : inner + inners * outer};
}

Axes point_of(int64_t number, const Axes& box) {
  return {number % box[0], number / box[0] % box[1], number / box[0] / box[1] % box[2]};
}
int64_t count_of(const Axes& box) { return box[0] * box[1] * box[2]; }

struct Geometry {
  Window window;
  Axes in, taps;
  int64_t inputs, outputs, images;
  bool transposed = false;

  [[nodiscard]] Axes out() const {
    Axes sizes{};
    for (int d = 0; d < 3; ++d) {
      const int64_t reach = (taps.at(d) - 1) * window.dilation.at(d) + 1;
      sizes.at(d) = transposed ? (in.at(d) - 1) * window.stride.at(d) + reach
                               : (in.at(d) + 2 * window.padding.at(d) - reach) / window.stride.at(d) + 1;
    }
    return sizes;
  }
  [[nodiscard]] Index sizes(const Axes& box, int64_t inner, int64_t outer) const {
    return joined(window, box, inner, outer, 0, true);
  }

  /// What a position sees of x through a tap; nothing where that is padding.
  [[nodiscard]] std::optional<double> seen(const Mirror& x, Axes p, const Axes& tap, int64_t channel,
                                           int64_t image) const {
    for (int d = 0; d < 3; ++d) {
      const int64_t stride = window.stride.at(d), back = p.at(d) - tap.at(d);
      if (transposed && back % stride != 0) return std::nullopt;
      p.at(d) =
          transposed ? back / stride : p.at(d) * stride + tap.at(d) * window.dilation.at(d) - window.padding.at(d);
      if (p.at(d) < 0 || p.at(d) >= in.at(d)) return std::nullopt;
    }
    return x(joined(window, p, channel, image, inputs));
  }
};

/// Sixteenths are exact in f16, and so are their sums in f32.
const Mirror& sixteenths(Trial& t, Format type, const Index& sizes) {
  return t.blank(type, sizes).fill([](const Index& i) {
    return static_cast<double>((i[0] * 7 + i[1] * 11 + i[2] * 17 + i[3] * 29) % 31 - 15) / 16;
  });
}

Case convolving(const char* name, const Geometry& g, Format type) {
  return {
      name, [=](Trial& t) -> ops::Operation {
        const Mirror& x = sixteenths(t, f32, g.sizes(g.in, g.inputs, g.images));
        const Mirror& weights = sixteenths(
            t, type, g.transposed ? g.sizes(g.taps, g.outputs, g.inputs) : g.sizes(g.taps, g.inputs, g.outputs));
        const Mirror& y = t.blank(f32, g.sizes(g.out(), g.outputs, g.images));
        t.expect(
            y,
            [=, out = g.out(), &x, &weights, next = int64_t{0}](const Index&) mutable {
              const int64_t number = next++, output = number / count_of(out) % g.outputs;
              return sum_of(count_of(g.taps) * g.inputs, [&](int64_t term) {
                const Axes tap = point_of(term, g.taps);
                const int64_t input = term / count_of(g.taps);
                return g.seen(x, point_of(number, out), tap, input, number / count_of(out) / g.outputs).value_or(0) *
                       weights(g.transposed ? joined(g.window, tap, output, input, g.outputs)
                                            : joined(g.window, tap, input, output, g.inputs));
              });
            },
            0);
        return ops::Convolution{y, x, weights, g.window, g.inputs, g.transposed};
      }};
}

Case patching(const char* name, const Geometry& g, Format type) {
  return {
      name, [=](Trial& t) -> ops::Operation {
        const Mirror& x = t.random(f32, g.sizes(g.in, g.inputs, g.images));
        const Mirror& y = t.blank(type, {count_of(g.taps) * g.inputs, count_of(g.out()), g.images, 1}, Layout::dense);
        t.expect(
            y,
            [=, &x](const Index& i) {
              return g.seen(x, point_of(i[1], g.out()), point_of(i[0], g.taps), i[0] / count_of(g.taps), i[2])
                  .value_or(0);
            },
            0);
        return ops::Patches{y, x, g.window, g.out(), g.taps, g.inputs};
      }};
}

Case pooling(const char* name, const Geometry& g, ops::Pooling kind) {
  return {name, [=](Trial& t) -> ops::Operation {
            const Mirror &x = t.random(f32, g.sizes(g.in, g.inputs, g.images)),
                         &y = t.blank(f32, g.sizes(g.out(), g.inputs, g.images));
            t.expect(y, [=, &x](const Index& i) {
              double sum = 0, greatest = -HUGE_VAL, inside = 0;
              for (int64_t tap = 0; tap < count_of(g.taps); ++tap) {
                const auto value = g.seen(x, {i[0], i[1], 0}, point_of(tap, g.taps), i[2], i[3]);
                sum += value.value_or(0);
                inside += value ? 1 : 0;
                greatest = std::max(greatest, value.value_or(greatest));
              }
              if (kind == ops::Pooling::maximum) return greatest;
              return sum / (kind == ops::Pooling::mean ? static_cast<double>(count_of(g.taps)) : inside);
            });
            return ops::Pool{y, x, g.window, g.taps, kind};
          }};
}

Case depthwise(const char* name, bool channels_innermost) {
  return {
      name, [=](Trial& t) -> ops::Operation {
        const Geometry g{{2, {2, 1, 1}, {2, 1, 0}, {1, 2, 1}}, {45, 9, 1}, {3, 2, 1}, 19, 19, 2};
        const Mirror &x = t.random(f32, g.sizes(g.in, 19, 2)), &weights = t.random(f16, {3, 2, 1, 19});
        const auto [across, down, depth] = g.out();
        const Mirror& y = t.blank(f32, channels_innermost ? Index{19, across, down, 2} : Index{across, down, 19, 2});
        t.expect(y, [=, &x, &weights](Index i) {
          if (channels_innermost) i = {i[1], i[2], i[0], i[3]};
          return sum_of(6, [&](int64_t tap) {
            return g.seen(x, {i[0], i[1], 0}, point_of(tap, g.taps), i[2], i[3]).value_or(0) *
                   weights({tap % 3, tap / 3, 0, i[2]});
          });
        });
        Tensor result = y;
        if (channels_innermost) {
          std::rotate(result.sizes.begin(), result.sizes.begin() + 1, result.sizes.begin() + 3);
          std::rotate(result.strides.begin(), result.strides.begin() + 1, result.strides.begin() + 3);
        }
        return ops::DepthwiseConvolution{result, x, weights, g.window};
      }};
}

ops::Operation overlap_add(Trial& t) {
  constexpr int64_t taps = 7, stride = 3, padding = 2, positions = 50;
  const Mirror &x = t.random(f32, {taps * 5, positions, 1, 1}),
               &y = t.blank(f32, {(positions - 1) * stride + taps - 2 * padding, 5, 1, 1});
  t.expect(y, [&x](const Index& i) {
    return sum_of(positions, [&](int64_t p) {
      const int64_t tap = i[0] + padding - p * stride;
      return tap >= 0 && tap < taps ? x({i[1] * taps + tap, p}) : 0;
    });
  });
  return ops::OverlapAdd{y, x, stride, padding};
}

/// The share of each of `from` pixels in one of `to`.
std::vector<double> shares(ops::Filter filter, int64_t from, int64_t to, int64_t pixel, bool corners) {
  using ops::Filter;
  const double ends = corners ? 1 : 0, center = corners ? 0 : 0.5;
  const double step = (static_cast<double>(from) - ends) / (static_cast<double>(to) - ends);
  const double middle = (static_cast<double>(pixel) + center) * step - center;
  std::vector<double> all(from);
  double total = 0;
  for (int64_t i = filter == Filter::triangle ? 0 : -3; i < from + (filter == Filter::triangle ? 0 : 3); ++i) {
    const double d = std::abs(static_cast<double>(i) - middle) / (filter == Filter::triangle ? std::max(step, 1.0) : 1);
    double weight = std::max(1 - d, 0.0);
    if (filter == Filter::nearest) weight = i == pixel * from / to ? 1 : 0;
    if (filter == Filter::cubic)
      weight = d < 1 ? 1.25 * d * d * d - 2.25 * d * d + 1 : d < 2 ? -0.75 * d * d * d + 3.75 * d * d - 6 * d + 3 : 0;
    all.at(std::clamp<int64_t>(i, 0, from - 1)) += weight;
    total += weight;
  }
  for (double& share : all) share /= total;
  return all;
}

Case resizing(const char* name, ops::Filter filter, Index sizes, bool corners = false) {
  return {name, [=](Trial& t) -> ops::Operation {
            const Mirror &x = t.random(f32, {12, 8, 2, 1}), &y = t.blank(f32, sizes);
            t.expect(
                y,
                [=, &x](const Index& i) {
                  const std::vector across = shares(filter, 12, sizes[0], i[0], corners),
                                    down = shares(filter, 8, sizes[1], i[1], corners);
                  return sum_of(96, [&](int64_t n) {
                    return across[n % 12] * down[n / 12] * x({n % 12, n / 12, i[2] * 2 / sizes[2], 0});
                  });
                },
                1e-5);
            return ops::Resize{y, x, filter, corners};
          }};
}

std::vector<Case> cases() {
  const Window odd{2, {2, 1, 1}, {3, 1, 0}, {1, 2, 1}}, volume{3, {1, 2, 1}, {1, 0, 1}, {2, 1, 1}};
  return {
      convolving("small_convolution", {odd, {21, 9, 1}, {3, 2, 1}, 3, 10, 2}, f32),
      convolving("convolution_on_tensor_cores", {odd, {61, 25, 1}, {3, 3, 1}, 19, 70, 2}, f16),
      convolving("convolution_of_a_volume_in_splits", {volume, {12, 15, 5}, {3, 3, 3}, 41, 36, 2}, f16),
      convolving("transposed_convolution_of_a_sound", {{1, {3, 1, 1}}, {50, 1, 1}, {7, 1, 1}, 45, 5, 1, true}, f32),
      convolving("transposed_convolution_on_tensor_cores", {{2, {2, 2, 1}}, {33, 31, 1}, {3, 3, 1}, 44, 23, 1, true},
                 f16),
      patching("patches_of_an_image", {odd, {21, 9, 1}, {3, 2, 1}, 50, 0, 2}, f16),
      patching("patches_of_a_sound", {{1, {2, 1, 1}, {1, 0, 0}}, {77, 1, 1}, {3, 1, 1}, 2, 0, 3}, f32),
      patching("patches_of_a_volume", {volume, {7, 6, 5}, {2, 3, 2}, 3, 0, 2}, f32),
      pooling("maxima", {{2, {2, 2, 1}, {1, 1, 0}}, {21, 9, 1}, {3, 3, 1}, 3, 0, 2}, ops::Pooling::maximum),
      pooling("means_with_padding", {{2, {5, 1, 1}, {4, 1, 0}}, {70, 4, 1}, {20, 2, 1}, 3, 0, 1}, ops::Pooling::mean),
      pooling("means_of_long_windows", {{2, {900, 1, 1}, {70, 0, 0}}, {2000, 3, 1}, {1100, 1, 1}, 2, 0, 1},
              ops::Pooling::mean_inside),
      depthwise("depthwise", false),
      depthwise("depthwise_with_channels_innermost", true),
      {"overlap_add", overlap_add},
      resizing("nearest", ops::Filter::nearest, {48, 16, 4, 1}),
      resizing("bilinear", ops::Filter::linear, {31, 5, 2, 1}),
      resizing("bicubic_from_corner_to_corner", ops::Filter::cubic, {29, 13, 2, 1}, true),
      resizing("antialiased", ops::Filter::triangle, {5, 11, 2, 1})};
}

INSTANTIATE_TEST_SUITE_P(Conv, Operations, testing::ValuesIn(cases()), name_of);

}  // namespace
}  // namespace kiln::test
