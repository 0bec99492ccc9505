#include "measure/accuracy.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace kiln::measure {
namespace {

Deviation of(const std::vector<TokenError>& tokens) { return summarize(tokens, 100); }

TEST(Accuracy, JudgesTheWorstElementByItsOwnTokensRms) {
  const Deviation deviation = of({{1, 1e6, 1}, {0.01, 100, 0.1}});
  EXPECT_DOUBLE_EQ(deviation.squared, 1.01 / 1000100);
  EXPECT_DOUBLE_EQ(deviation.worst, 0.1);
  EXPECT_FALSE(deviation.within(tolerance(Precision::f16, Format::q4_k)));
  EXPECT_TRUE(deviation.within(tolerance(Precision::int8, Format::q4_k)));
}

TEST(Accuracy, OnlyBf16OperandsGetTheWiderF16Class) {
  const Deviation deviation{.squared = 5e-5, .worst = 0.01};
  for (const Format format : formats()) {
    EXPECT_EQ(deviation.within(tolerance(Precision::f16, format)), format == Format::bf16) << name(format);
  }
}

TEST(Accuracy, NanAndInfinityPassNoClass) {
  for (const double bad : {std::nan(""), HUGE_VAL}) {
    EXPECT_FALSE(of({{0, 100, 0}, {bad, 100, 0}, {0, 100, 0}}).within(tolerance(Precision::fp4, Format::mxfp4)));
  }
}

TEST(Accuracy, OnlyZerosMatchAReferenceOfZeros) {
  EXPECT_TRUE(of({{0, 0, 0}}).within(tolerance(Precision::f16, Format::f32)));
  EXPECT_FALSE(of({{0, 100, 0}, {1e-20, 0, 1e-10}}).within(tolerance(Precision::int8, Format::f32)));
}

}  // namespace
}  // namespace kiln::measure
