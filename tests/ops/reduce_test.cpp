#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/tensors.hpp"

namespace kiln::test {
namespace {

constexpr std::int64_t kLengths[] = {1, 4, 37, 64, 128, 516, 1000, 4096, 8192, 8196, 16384, 20001, 40004};

/// Calls `whole_row` once for each row, at its first element, and answers from what it gave.
std::function<double(const Index&)> by_rows(std::function<std::vector<double>(Index)> whole_row) {
  return [whole_row = std::move(whole_row), row = std::vector<double>()](const Index& i) mutable {
    if (i[0] == 0) row = whole_row(i);
    return row[i[0]];
  };
}

std::vector<double> row_of(std::int64_t length, Index i, const std::function<double(const Index&)>& value) {
  std::vector<double> row(length);
  for (i[0] = 0; i[0] < length; ++i[0]) row[i[0]] = value(i);
  return row;
}

std::vector<double> normalized(std::vector<double> row, bool centered) {
  const auto length = static_cast<double>(row.size());
  double mean = 0;
  double squares = 0;
  for (const double v : row) mean += centered ? v / length : 0;
  for (const double v : row) squares += (v - mean) * (v - mean) / length;
  for (double& v : row) v = (v - mean) / std::sqrt(squares + 1e-5);
  return row;
}

using Normalize = OnGpu;

TEST_F(Normalize, TakesRowsOfAnyLength) {
  for (const std::int64_t length : kLengths) {
    for (const bool centered : {false, true}) {
      const Mirror x = random(Format::f32, {length, length < 600 ? 21 : 2, 1, 1}, Layout::dense, 3);
      Mirror y = blank(Format::f32, x.sizes());
      normalize(device(), {.y = y, .x = x, .centered = centered, .stream = stream()});
      EXPECT_TRUE(y.is(by_rows([&](Index i) { return normalized(row_of(length, i, std::cref(x)), centered); }), 2e-6));
    }
  }
}

TEST_F(Normalize, FusesTheResidualTheWeightAndTheBiasInPlace) {
  for (const Format type : {Format::f32, Format::f16}) {
    for (const Layout layout : kLayouts) {
      for (const bool centered : {false, true}) {
        const Mirror x = random(type, {768, 3, 2, 2}, layout);
        const Mirror residual = random(Format::f32, x.sizes(), layout);
        const Mirror weight = random(type, {768, 1, 2, 1});
        const Mirror bias = random(Format::f32, {768, 1, 1, 1});
        normalize(device(), {x, x, residual, residual, weight, bias, 1e-5F, centered, stream()});
        const auto sum = [&](const Index& i) { return x(i) + residual(i); };
        const auto plain = by_rows([&](Index i) { return normalized(row_of(768, i, sum), centered); });
        EXPECT_TRUE(Mirror(x).is([&](const Index& i) { return plain(i) * weight(i) + bias(i); }, 2e-6));
        EXPECT_TRUE(Mirror(residual).is(sum, 1e-7));
      }
    }
  }
}

TEST_F(Normalize, MultipliesByAWeightAlone) {
  const Mirror x = random(Format::f32, {128, 8, 3, 1}, Layout::permuted);
  const Mirror weight = random(Format::f32, {128, 1, 1, 1});
  Mirror y = blank(Format::f32, x.sizes());
  normalize(device(), {.y = y, .x = x, .weight = weight, .stream = stream()});
  const auto plain = by_rows([&](Index i) { return normalized(row_of(128, i, std::cref(x)), false); });
  EXPECT_TRUE(y.is([&](const Index& i) { return plain(i) * weight(i); }, 2e-6));
}

TEST_F(Normalize, KeepsASmallVarianceBesideALargeMean) {
  const Mirror x = blank(Format::f32, {1024, 1, 1, 1}).fill([](const Index& i) { return 10000 + i[0] % 2; });
  Mirror y = blank(Format::f32, x.sizes());
  normalize(device(), {.y = y, .x = x, .epsilon = 0, .centered = true, .stream = stream()});
  EXPECT_TRUE(y.is([](const Index& i) { return i[0] % 2 * 2 - 1; }, 2e-6));
}

class SoftmaxOfRows : public OnGpu {
 protected:
  /// Errors count in proportion to each weight, so both sides are logarithms.
  static testing::AssertionResult has_shares(Mirror y, const std::function<double(const Index&)>& score,
                                             const Mirror* sinks = nullptr) {
    const auto logarithms = by_rows([&](Index i) {
      std::vector<double> row = row_of(y.sizes()[0], i, score);
      const double sink = sinks != nullptr ? (*sinks)({i[2]}) : -HUGE_VAL;
      const double top = std::max({*std::max_element(row.begin(), row.end()), sink, -1e300});
      double sum = std::exp(sink - top);
      for (const double v : row) sum += std::exp(v - top);
      for (double& v : row) v = std::isinf(v) ? v : v - top - std::log(sum);
      return row;
    });
    y.fetch();
    const Mirror shares = y;
    return y.fill([&](const Index& i) { return std::log(shares(i)); }).is(logarithms, 2e-6);
  }
};

TEST_F(SoftmaxOfRows, TakesRowsOfAnyLengthInPlace) {
  for (const std::int64_t length : kLengths) {
    const Mirror x = random(Format::f32, {length, length < 600 ? 21 : 2, 1, 1}, Layout::dense, 3);
    softmax(device(), {.y = x, .x = x, .stream = stream()});
    EXPECT_TRUE(has_shares(x, std::cref(x)));
  }
}

TEST_F(SoftmaxOfRows, AppliesTheMaskAlibiAndSinks) {
  for (const Format mask_type : {Format::f32, Format::f16}) {
    for (const Layout layout : kLayouts) {
      const Mirror x = random(Format::f32, {260, 5, 6, 2}, layout, 8);
      const Mirror mask = blank(mask_type, {260, 8, 2, 1}, layout).fill([](const Index& i) {
        return i[0] > 200 + 9 * i[1] ? -HUGE_VAL : -static_cast<double>(i[0] % 7 + i[2]);
      });
      const Mirror sinks = random(Format::f32, {6, 1, 1, 1}, Layout::dense, 4);
      const Mirror y = blank(Format::f32, x.sizes(), layout);
      softmax(device(), {y, x, mask, sinks, 0.125F, 8, stream()});
      constexpr double kSlopes[] = {1 / 4.0, 1 / 16.0, 1 / 64.0, 1 / 256.0, 1 / 2.0, 1 / 8.0};
      EXPECT_TRUE(has_shares(
          y, [&](const Index& i) { return x(i) / 8 + kSlopes[i[2]] * mask(i); }, &sinks));
    }
  }
}

TEST_F(SoftmaxOfRows, GivesZerosWhereAllIsMaskedAndIgnoresMaskedNans) {
  for (const std::int64_t length : {256, 257, 20000}) {
    const auto masked = [](const Index& i) { return i[0] >= 100 * i[1]; };
    const Mirror x = blank(Format::f32, {length, 3, 1, 1}).fill([&](const Index& i) { return masked(i) ? NAN : 1.0; });
    const Mirror mask = blank(Format::f16, x.sizes()).fill([&](const Index& i) { return masked(i) ? -HUGE_VAL : 0; });
    const Mirror y = blank(Format::f32, x.sizes());
    softmax(device(), {.y = y, .x = x, .mask = mask, .stream = stream()});
    EXPECT_TRUE(has_shares(y, std::cref(mask)));
  }
}

TEST_F(SoftmaxOfRows, KeepsPaddingOutOfTheMaximum) {
  for (const std::int64_t length : {257, 260, 20000}) {
    const Mirror x = blank(Format::f32, {length, 1, 1, 1}).fill([](const Index& i) { return i[0] % 5 - 100000; });
    const Mirror y = blank(Format::f32, x.sizes());
    softmax(device(), {.y = y, .x = x, .stream = stream()});
    EXPECT_TRUE(has_shares(y, std::cref(x)));
  }
}

using SumRows = OnGpu;

TEST_F(SumRows, AddsRowsOfAnyLengthAndLayout) {
  for (const std::int64_t length : {0, 1, 8, 37, 1000, 20001}) {
    for (const Layout layout : kLayouts) {
      const Mirror x =
          blank(Format::f32, {length, 3, 2, 1}, layout).fill([](const Index& i) { return i[0] % 9 + i[1] - i[2]; });
      Mirror y = blank(Format::f32, {1, 3, 2, 1}, layout);
      sum_rows(device(), y, x, stream());
      const auto sum = [&](const Index& i) {
        const std::vector<double> row = row_of(length, i, std::cref(x));
        return std::accumulate(row.begin(), row.end(), 0.0);
      };
      EXPECT_TRUE(y.is(sum, 0));
    }
  }
}

TEST(ReductionArguments, AreRefusedWithTheRule) {
  const Device device = profile_only();
  const Tensor x = imagined(Format::f32, {64, 4, 2});
  const Tensor half_row = imagined(Format::f32, {32});
  EXPECT_THAT([&] { normalize(device, {.y = x, .x = x, .weight = half_row}); }, Refused("must have 1 or 64 elements"));
  EXPECT_THAT([&] { normalize(device, {.y = x, .x = x, .sum = imagined(Format::f32, {64})}); }, Refused("the sum is"));
  EXPECT_THAT([&] { normalize(device, {.y = x, .x = x, .epsilon = -1}); }, Refused("epsilon"));
  EXPECT_THAT(
      [&] {
        softmax(device, {.y = x, .x = x, .mask = imagined(Format::f16, {64, 3})});
      },
      Refused("the mask is"));
  EXPECT_THAT([&] { softmax(device, {.y = x, .x = x, .sinks = half_row}); }, Refused("must be [2, 1, 1, 1]"));
  EXPECT_THAT([&] { sum_rows(device, x, x); }, Refused("must be [1, 4, 2, 1]"));
}

}  // namespace
}  // namespace kiln::test
