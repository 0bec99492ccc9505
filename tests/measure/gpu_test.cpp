#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "measure/accuracy.hpp"
#include "measure/random.hpp"
#include "measure/reference.hpp"
#include "measure/timing.hpp"

namespace kiln::measure {
namespace {

class MeasureOnGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (runtime_.device_count() == 0) GTEST_SKIP() << "needs a GPU";
  }
  [[nodiscard]] Gpu open() const { return Gpu(runtime_.device(0)); }

 private:
  Runtime runtime_;
};

TEST_F(MeasureOnGpu, TheReferenceMatchesTheHostWithExpertsStridesAndRaggedSizes) {
  constexpr std::int64_t rows = 67;
  constexpr std::int64_t columns = 41;
  constexpr std::int64_t stride = 50;
  constexpr std::int64_t tokens = 131;
  constexpr int used = 2;
  const Gpu gpu = open();
  const auto weights = random_activations(3 * rows * columns, 1);
  const auto x = random_activations(tokens * used * stride, 2);
  const auto routing = random_routing(tokens, used, 3, 3);
  const Reference reference(gpu, {Format::f32, rows, columns, 3}, std::as_bytes(std::span(weights)));
  const Array<float> device_x(gpu, x);
  const Array<std::int32_t> experts(gpu, routing);

  for (const bool per_expert : {false, true}) {
    const Matmul product{.x = device_x.data(),
                         .tokens = tokens,
                         .x_stride = stride,
                         .experts = experts.data(),
                         .experts_used = used,
                         .x_per_expert = per_expert};
    const auto y = reference.multiply(product).download();
    ASSERT_EQ(y.size(), tokens * used * rows);
    for (std::int64_t i = 0; i < std::ssize(y); ++i) {
      const float* row = &weights[(routing[i / rows] * rows + i % rows) * columns];
      const float* vector = &x[(per_expert ? i / rows : i / rows / used) * stride];
      const auto times = [](double a, double b) { return a * b; };
      ASSERT_NEAR(y[i], std::inner_product(row, row + columns, vector, 0.0, std::plus(), times), 1e-12) << i;
    }
  }
}

TEST_F(MeasureOnGpu, ComparingFindsOneWrongOrUnwrittenElement) {
  const Gpu gpu = open();
  const Array<double> reference(gpu, std::vector<double>(3000, 2));
  const Array<float> results(gpu, 3200);
  const std::vector<float> right(1000, 2);
  results.upload(right, 0);
  results.upload(right, 1100);
  results.upload(std::span(right).first(999), 2200);
  EXPECT_TRUE(std::isinf(compare(gpu, results.data(), reference, 1000, 1100).squared));

  results.upload(std::vector<float>{2.5}, 3199);
  const Deviation deviation = compare(gpu, results.data(), reference, 1000, 1100);
  EXPECT_DOUBLE_EQ(deviation.worst, 0.25);
  EXPECT_DOUBLE_EQ(deviation.squared, 0.25 / 12000);
}

TEST_F(MeasureOnGpu, AChainRunsEveryLinkEquallyOftenAndEndsWithItsLast) {
  const Gpu gpu = open();
  const Kernel count = gpu.device().kernel(
      Candidate{.source = "__global__ void count(int* seen, int link) { ++seen[link]; seen[3] = link; }"});
  const Array<int> seen(gpu, std::vector<int>(4));
  EXPECT_GT(time_chain(gpu, 3, [&](int link) { count.launch({.stream = gpu.stream()}, seen.data(), link); }), 0);
  const auto counts = seen.download();
  EXPECT_GE(counts[1], 4);
  EXPECT_EQ(counts[1], counts[2]);
  EXPECT_EQ(counts[3], 2);
}

TEST(Rotation, CoversFourHundredMegabytes) {
  EXPECT_EQ(rotation_length(33'030'144), 13);
  EXPECT_EQ(rotation_length(1'000'000'000), 1);
  EXPECT_EQ(rotation_length(18), 4096);
}

}  // namespace
}  // namespace kiln::measure
