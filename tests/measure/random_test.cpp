#include "measure/random.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <set>

namespace kiln::measure {
namespace {

struct Moments {
  double mean = 0;
  double rms = 0;
};

Moments moments_of(const std::vector<float>& values) {
  double sum = 0;
  double squares = 0;
  for (const double value : values) {
    sum += value;
    squares += value * value;
  }
  const auto count = static_cast<double>(values.size());
  return {sum / count, std::sqrt(squares / count)};
}

TEST(RandomWeights, LookLikeAModelsInEveryFormat) {
  for (const Format format : formats()) {
    std::vector<float> values(std::size_t{300} * 1024);
    decode(format, random_weights({format, 100, 1024, 3}, 1), values);
    const auto [mean, rms] = moments_of(values);
    EXPECT_NEAR(mean, 0, 0.002) << name(format);
    EXPECT_NEAR(rms, 0.025, 0.015) << name(format);
  }
}

TEST(RandomWeights, DependOnTheSeedAlone) {
  const WeightsShape shape{Format::q6_k, 1000, 1024};
  EXPECT_TRUE(random_weights(shape, 1) == random_weights(shape, 1));
  EXPECT_FALSE(random_weights(shape, 1) == random_weights(shape, 2));
}

TEST(RandomWeights, RepeatNoRow) {
  const auto bytes = random_weights({Format::q4_0, 2000, 512}, 1);
  const auto size = row_bytes(Format::q4_0, 512);
  std::set<std::string_view> rows;
  for (std::size_t at = 0; at < bytes.size(); at += size) rows.emplace(reinterpret_cast<const char*>(&bytes[at]), size);
  EXPECT_EQ(rows.size(), 2000);
}

TEST(RandomActivations, HaveMeanZeroAndRmsOne) {
  const auto [mean, rms] = moments_of(random_activations(600'001, 1));
  EXPECT_NEAR(mean, 0, 0.01);
  EXPECT_NEAR(rms, 1, 0.01);
}

TEST(RandomRouting, UsesEveryExpertButNoneTwiceInAToken) {
  const auto routing = random_routing(200, 8, 32, 1);
  ASSERT_EQ(routing.size(), 1600);
  for (auto token = routing.begin(); token != routing.end(); token += 8)
    EXPECT_EQ(std::set(token, token + 8).size(), 8);
  const std::set all(routing.begin(), routing.end());
  EXPECT_EQ(all.size(), 32);
  EXPECT_EQ(*all.rbegin(), 31);
}

TEST(ToF16, InvertsDecodingAndRoundsTiesToEven) {
  const auto value_of = [](int bits) {
    const auto half = static_cast<std::uint16_t>(bits);
    float value = 0;
    decode(Format::f16, std::as_bytes(std::span(&half, 1)), {&value, 1});
    return value;
  };
  for (int bits = 0; bits < 0x7BFF; ++bits) {
    ASSERT_EQ(to_f16(value_of(bits)), bits);
    ASSERT_EQ(to_f16(-value_of(bits)), bits | 0x8000);
    ASSERT_EQ(to_f16((value_of(bits) + value_of(bits + 1)) / 2), bits + bits % 2);
  }
  EXPECT_EQ(to_f16(65519), 0x7BFF);
  EXPECT_EQ(to_f16(1e30F), 0x7C00);
  EXPECT_TRUE(std::isnan(value_of(to_f16(NAN))));
}

}  // namespace
}  // namespace kiln::measure
