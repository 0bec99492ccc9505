// Results that follow from their coordinates.
#include <cmath>

#include "ops/harness.hpp"
#include "ops/shape/band.hpp"
#include "ops/shape/pad.hpp"
#include "ops/shape/series.hpp"

namespace kiln::test {
namespace {

using enum Format;
using ops::Border;
using std::int64_t;

Case padding(const char* name, Border border, Index before, Index sizes, Format type = f32) {
  return {name, [=](Trial& t) -> ops::Operation {
            const Mirror &x = t.random(type, {37, 5, 3, 2}), &y = t.blank(type, sizes);
            t.expect(
                y,
                [=, &x](Index i) {
                  for (int d = 0; d < 4; ++d) {
                    int64_t& at = i.at(d);
                    const int64_t size = x.sizes().at(d);
                    at -= before.at(d);
                    if (border == Border::zeros && (at < 0 || at >= size)) return 0.0;
                    if (border == Border::reflect) at = at < 0 ? -at : at >= size ? 2 * (size - 1) - at : at;
                    at = (at % size + size) % size;
                  }
                  return x(i);
                },
                0);
            return ops::Pad{y, x, before, border};
          }};
}

Case banded(const char* name, int64_t rows_of_x, int lowest, int highest) {
  return {name, [=](Trial& t) -> ops::Operation {
            const Mirror &x = t.random(f32, {70, rows_of_x, 3, 2}), &y = t.blank(f32, {70, 70, 3, 2});
            t.expect(
                y, [=, &x](const Index& i) { return i[0] - i[1] >= lowest && i[0] - i[1] <= highest ? x(i) : 0; }, 0);
            return ops::Band{y, x, lowest, highest};
          }};
}

Case ramp(const char* name, Format type, float start, float step) {
  return {name, [=](Trial& t) -> ops::Operation {
            const Mirror& y = t.blank(type, {1031, 3, 2, 1});
            t.expect(y, [=](const Index& i) { return start + static_cast<double>(i[0]) * step; });
            return ops::Ramp{y, start, step};
          }};
}

Case timesteps(const char* name, int64_t length) {
  return {name, [=](Trial& t) -> ops::Operation {
            const Mirror &times = t.random(f32, {5, 1, 1, 1}, {}, 4),
                         &y = t.blank(f32, {length, 5, 1, 1}, Layout::unaligned);
            t.expect(y, [half = length / 2, &times](const Index& i) {
              if (i[0] == 2 * half) return 0.0;
              const double angle =
                  times({i[1]}) * std::pow(1000, -static_cast<double>(i[0] % half) / static_cast<double>(half));
              return i[0] < half ? std::cos(angle) : std::sin(angle);
            });
            return ops::TimestepEmbedding{y, times, 1000};
          }};
}

std::vector<Case> cases() {
  return {padding("zeros_all_around", Border::zeros, {3, 1, 2, 1}, {600, 8, 5, 4}),
          padding("cropping", Border::zeros, {-3, -1, 0, 0}, {30, 6, 2, 2}, f16),
          padding("wrapping_several_times", Border::wrap, {80, -7, 1, 0}, {150, 11, 7, 3}),
          padding("reflection", Border::reflect, {36, 0, 0, 0}, {109, 5, 3, 2}),
          banded("strictly_lower_triangle", 70, -70, -1),
          banded("diagonal_of_a_vector", 1, 0, 0),
          ramp("ramp", f32, -7, 0.375F),
          ramp("fill_with_minus_infinity", f16, -INFINITY, 0),
          timesteps("timesteps", 320),
          timesteps("timesteps_of_odd_length", 7),
          timesteps("timesteps_of_one_column", 1)};
}

INSTANTIATE_TEST_SUITE_P(Shape, Operations, testing::ValuesIn(cases()), name_of);

}  // namespace
}  // namespace kiln::test
