#include "ops/conv/window.hpp"

#include "ops/row_space.hpp"

namespace kiln::ops {
namespace {

view::Point point_of(const Axes& axes) {
  return {{static_cast<int>(axes[0]), static_cast<int>(axes[1]), static_cast<int>(axes[2])}};
}

}  // namespace

Axes Window::extent(const Tensor& tensor) const {
  return {tensor.sizes[0], axes > 1 ? tensor.sizes[1] : 1, axes > 2 ? tensor.sizes[2] : 1};
}

view::Volumes Window::volumes(const Tensor& tensor, std::int64_t inner) const {
  const Sizes& strides = tensor.strides;
  return {static_cast<gpu::u8*>(tensor.data),
          {strides[0], axes > 1 ? strides[1] : 0, axes > 2 ? strides[2] : 0},
          strides.at(axes),
          axes < 3 ? strides.at(axes + 1) : inner * strides[3],
          point_of(extent(tensor)),
          element_of(tensor)};
}

std::int64_t Window::outer(const Tensor& tensor, std::int64_t inner) const {
  return axes < 3 ? tensor.sizes.at(axes + 1) : tensor.sizes[3] / std::max<std::int64_t>(inner, 1);
}

view::Sliding Window::sliding(const Axes& positions, const Axes& taps) const {
  return {box_of(positions), box_of(taps), point_of(stride), point_of(dilation), point_of(padding)};
}

void Window::check(const Check& check, const Axes& positions, const Axes& taps) const {
  if (axes < 1 || axes > 3) check.fail("a window has from one to three axes");
  for (int d = 0; d < 3; ++d) {
    if (stride.at(d) < 1 || dilation.at(d) < 1 || taps.at(d) < 1) check.fail("strides, dilations and taps start at 1");
    const std::int64_t reach = std::int64_t{check.count("pixels along an axis", {positions.at(d), stride.at(d)})} +
                               check.count("pixels along an axis", {taps.at(d), dilation.at(d)});
    (void)check.count("pixels along an axis", {reach + std::abs(padding.at(d))});
  }
}

view::BoxNumbering box_of(const Axes& sizes) {
  return {{view::Radix::of(sizes[0]), view::Radix::of(sizes[1]), view::Radix::of(sizes[2])}};
}

void check_window_input(const Check& check, const Tensor& x) {
  check.tensor("x", x, Types::f32);
  if (is_empty(x)) check.fail("x is empty");
  std::int64_t span = 0;
  for (int d = 0; d < 4; ++d) span += (x.sizes.at(d) - 1) * std::abs(x.strides.at(d)) / 4;
  (void)check.count("elements in x", {span});
}

}  // namespace kiln::ops
