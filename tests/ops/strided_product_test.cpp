#include <cmath>

#include "measure/accuracy.hpp"
#include "ops/matmul/launch.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/tensors.hpp"

namespace kiln::test {
namespace {

class StridedProduct : public OnGpu {
 protected:
  void multiply(const ops::StridedJob& job, ops::Bucket::Size size) const {
    ops::Planner planner(*jit::Engine::of(device()), stream());
    ops::plan_strided(planner, job, {.format = std::get<Format>(job.a.type), .size = size, .strided = true});
  }

  /// Runs each of the four ladders, whatever the shape, and compares with f64 within the class f16.
  void expect_right(const Mirror& a, const Mirror& x, Layout result = Layout::dense) {
    const Index sizes{a.sizes()[1], x.sizes()[1], x.sizes()[2], x.sizes()[3]};
    const std::vector<double> expected = reference(a, x, sizes);
    for (const ops::Bucket::Size size : ops::strided_sizes) {
      Mirror y = blank(Format::f32, sizes, result);
      multiply({y, a, x}, size);
      y.fetch();
      std::vector<measure::TokenError> tokens(expected.size() / sizes[0]);
      std::size_t worst = 0;
      const auto error = [&](std::size_t i) { return std::abs(y.values()[i] - expected[i]); };
      for (std::size_t i = 0; i < expected.size(); ++i) {
        auto& token = tokens[i / sizes[0]];
        token = {token.error_squares + error(i) * error(i), token.reference_squares + expected[i] * expected[i],
                 std::max(token.largest_error, error(i))};
        if (std::isnan(error(i)) || error(i) > error(worst)) worst = i;
      }
      const measure::Deviation deviation = measure::summarize(tokens, sizes[0]);
      EXPECT_TRUE(deviation.within(measure::tolerance(Precision::f16, Format::f16)))
          << "size " << static_cast<int>(size) << ", " << testing::PrintToString(a.sizes()) << " by "
          << testing::PrintToString(x.sizes()) << ": " << deviation.squared << ", " << deviation.worst << "; element "
          << worst << " is " << y.values()[worst] << ", not " << expected[worst];
    }
  }

 private:
  static std::vector<double> reference(const Mirror& a, const Mirror& x, const Index& sizes) {
    const auto [columns, rows, a2, a3] = a.sizes();
    std::vector<double> result;
    each_index(sizes, [&, columns = columns, rows = rows, a2 = a2, a3 = a3](const Index& i) {
      const std::int64_t matrix = i[2] / (sizes[2] / a2) + a2 * (i[3] / (sizes[3] / a3));
      const double* row = a.values().data() + columns * (i[0] + rows * matrix);
      const double* vector = x.values().data() + columns * (i[1] + sizes[1] * (i[2] + sizes[2] * i[3]));
      double sum = 0;
      for (std::int64_t k = 0; k < columns; ++k) sum += row[k] * vector[k];
      result.push_back(sum);
    });
    return result;
  }
};

class StridedFormat : public StridedProduct, public testing::WithParamInterface<Format> {};

TEST_P(StridedFormat, IsRightInEveryLayoutWithBroadcasting) {
  const std::int64_t block = block_length(GetParam());
  const std::int64_t columns = block == 1 ? 276 : block == 256 ? 512 : 9 * block;
  for (const Layout layout : kLayouts) {
    SCOPED_TRACE(static_cast<int>(layout));
    expect_right(random(GetParam(), {columns, 37, 2, 2}, layout), random(Format::f32, {columns, 3, 6, 4}, layout),
                 layout);
  }
}

TEST_P(StridedFormat, IsRightOverSeveralRaggedTiles) {
  const std::int64_t columns = std::max(block_length(GetParam()), 128);
  expect_right(random(GetParam(), {columns, 261, 1, 1}), random(Format::f32, {columns, 133, 1, 1}));
}

INSTANTIATE_TEST_SUITE_P(, StridedFormat, testing::ValuesIn(formats().begin(), formats().end()),
                         [](const auto& test) { return std::string(name(test.param)); });

TEST_F(StridedProduct, IgnoresNanBytesAfterRaggedRows) {
  for (const std::int64_t columns : {1, 7, 8, 33, 96, 257, 384, 2880}) {
    expect_right(random(Format::f16, {columns, 19, 1, 1}, Layout::permuted),
                 random(Format::f32, {columns, 5, 1, 1}, Layout::permuted), Layout::permuted);
  }
  for (const std::int64_t columns : {32, 96, 384, 2880}) {
    expect_right(random(Format::q4_0, {columns, 19, 1, 1}, Layout::unaligned), random(Format::f32, {columns, 5, 1, 1}));
  }
}

TEST_F(StridedProduct, SplitsLongRowsOverABlock) {
  expect_right(random(Format::f16, {20000, 16, 2, 1}), random(Format::f32, {20000, 1, 8, 1}));
}

TEST_F(StridedProduct, KeepsActivationsOfAnySizeInRange) {
  // Each vector has a scale of its own, and grows along the row so that its power of two must change.
  const Mirror base = random(Format::f32, {1024, 40, 1, 1});
  Mirror x = blank(Format::f32, base.sizes());
  x.fill([&](const Index& i) { return std::ldexp(base(i), static_cast<int>(4 * i[1] - 90 + i[0] / 50)); });
  expect_right(random(Format::f16, {1024, 70, 1, 1}), x);
  expect_right(random(Format::q8_0, {1024, 70, 1, 1}), x);
}

TEST_F(StridedProduct, KeepsWeightsOfAnySizeInRange) {
  const Mirror base = random(Format::f32, {1024, 70, 1, 1});
  for (const int exponent : {-60, 40}) {
    Mirror a = blank(Format::bf16, base.sizes());
    a.fill([&](const Index& i) {
      return std::ldexp(base(i), exponent + static_cast<int>(i[1] % 3 + i[0] / (40 + i[1])));
    });
    expect_right(a, random(Format::f32, {1024, 9, 1, 1}));
  }
}

TEST_F(StridedProduct, SumsPastTheRangeOfF16) {
  Mirror a = blank(Format::f16, {4096, 16, 1, 1}).fill([](const Index&) { return 1; });
  for (const double value : {32, 3000}) {
    expect_right(a, blank(Format::f32, {4096, 9, 1, 1}).fill([=](const Index&) { return value; }));
  }
}

TEST_F(StridedProduct, OfEmptyRowsIsZero) {
  Mirror y = blank(Format::f32, {5, 200, 1, 1});
  matmul(device(), y, dense(nullptr, Format::f16, {0, 5}), dense(nullptr, Format::f32, {0, 200}), stream());
  EXPECT_TRUE(y.is([](const Index&) { return 0; }, 0));
}

TEST_F(StridedProduct, ReachesPastFourGibibytes) {
  constexpr std::int64_t kFar = (std::int64_t{1} << 31) + 4096;
  const auto memory = gpu().allocate(2 * kFar + 4096);
  const auto spread = [&](Tensor tensor, std::int64_t at) {
    tensor.data = static_cast<std::byte*>(memory.get()) + at;
    tensor.strides[1] = kFar;
    return tensor;
  };
  const Mirror a = blank(Format::f16, {64, 3, 1, 1}).fill([](const Index& i) { return i[1] + 1; });
  const Mirror x = blank(Format::f32, {64, 3, 1, 1}).fill([](const Index& i) { return i[1] + 4; });
  const Tensor y = spread(dense(nullptr, Format::f32, {3, 3}), 2048);
  copy(device(), spread(a, 0), a, stream());
  copy(device(), spread(x, 1024), x, stream());
  for (const ops::Bucket::Size size : ops::strided_sizes) {
    std::byte* last = static_cast<std::byte*>(y.data) + 2 * kFar;
    std::array<float, 3> values{};
    gpu().poison(last, sizeof(values));
    multiply({y, spread(a, 0), spread(x, 1024)}, size);
    gpu().download(std::as_writable_bytes(std::span(values)), last);
    EXPECT_THAT(values, testing::ElementsAre(64 * 6, 64 * 6 * 2, 64 * 6 * 3)) << "size " << static_cast<int>(size);
  }
}

TEST(StridedArguments, AreRefusedWithTheOperandAndTheRule) {
  const auto product = [](const Tensor& y, const Tensor& a, const Tensor& x) {
    return [=] { matmul(profile_only(), y, a, x); };
  };
  const Tensor y = imagined(Format::f32, {8, 2, 3});
  const Tensor a = imagined(Format::q4_0, {64, 8});
  const Tensor x = imagined(Format::f32, {64, 2, 3});
  EXPECT_THAT(product(y, a, imagined(Format::f16, {64, 2, 3})), Refused("x is f16 [64, 2, 3, 1], but must be f32"));
  EXPECT_THAT(product(y, a, imagined(Format::f32, {32, 2, 3})), Refused("must be [64, 2, 3, 1]"));
  EXPECT_THAT(product(y, imagined(Format::q4_0, {64, 8, 2}), x), Refused("must divide"));
  EXPECT_THAT(product(y, imagined(Format::q4_k, {64, 8}), x), Refused("whole blocks of 256"));
  EXPECT_THAT(product(y, imagined(Integer::i32, {64, 8}), x), Refused("a is i32"));
  EXPECT_THAT(product(imagined(Format::f32, {8, 2}), a, x), Refused("y is f32 [8, 2, 1, 1]"));
  EXPECT_THAT(product(y, dense(nullptr, Format::f16, {64, 8}), x), Refused("its data is null"));
  EXPECT_THAT(product(y, imagined(Format::f16, {64, -8}), x), Refused("from 0 to 2^30"));
  Tensor crooked = x;
  crooked.strides[1] += 2;
  EXPECT_THAT(product(y, a, crooked), Refused("multiples of 4 bytes"));
  constexpr std::int64_t kMany = 1 << 20;
  EXPECT_THAT(product(imagined(Format::f32, {8, kMany, kMany}), a, imagined(Format::f32, {64, kMany, kMany})),
              Refused("more than 2^30 vectors"));
}

}  // namespace
}  // namespace kiln::test
