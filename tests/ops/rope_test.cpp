#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/tensors.hpp"

namespace kiln::test {
namespace {

constexpr double kLastPosition = 131071;
constexpr double kError = 2e-5;

using Values = std::function<double(const Index&)>;

/// YaRN as its paper gives it: a blend of the plain and the slowed angle, by how often a pair turns.
double angle_of(const Rope& rope, double dimensions, double pair, double position) {
  const auto pair_turning = [&](double times) {
    return dimensions * std::log(rope.original_context / (2 * std::numbers::pi * times)) /
           (2 * std::log(double{rope.base}));
  };
  const double plain = position * std::pow(double{rope.base}, -2 * pair / dimensions);
  if (rope.yarn_factor == 0) return plain * rope.frequency_scale;
  const double low = std::max(std::floor(pair_turning(rope.beta_fast)), 0.0);
  const double high = std::min(std::ceil(pair_turning(rope.beta_slow)), dimensions - 1);
  const double kept = rope.yarn_factor * (1 - std::clamp((pair - low) / (high - low), 0.0, 1.0));
  return plain * kept + plain * rope.frequency_scale * (1 - kept);
}

Values rotated(const Rope& rope, const Values& x, const Mirror& positions, const Mirror* factors = nullptr) {
  return [=, &positions](const Index& i) {
    const std::int64_t column = i[0] - rope.offset;
    const std::int64_t half = rope.dimensions / 2;
    if (column < 0 || column >= rope.dimensions) return x(i);
    const std::int64_t pair = rope.neox ? column % half : column / 2;
    const bool first = rope.neox ? column < half : column % 2 == 0;
    Index partner = i;
    partner[0] += (first ? 1 : -1) * (rope.neox ? half : 1);
    const double angle = angle_of(rope, rope.dimensions, static_cast<double>(pair), positions({i[2]})) /
                         (factors != nullptr ? (*factors)({pair}) : 1);
    const double yarn = rope.yarn_factor != 0 ? 1 + 0.1 * std::log(1 / rope.frequency_scale) : 1;
    return rope.attention_factor * yarn * (x(i) * std::cos(angle) + (first ? -1 : 1) * x(partner) * std::sin(angle));
  };
}

class Rotation : public OnGpu {
 protected:
  Mirror positions(std::int64_t tokens) {
    return blank(Integer::i32, {tokens, 1, 1, 1}).fill([](const Index& i) {
      return kLastPosition - 111 * static_cast<double>(i[0]);
    });
  }
};

TEST_F(Rotation, TurnsPairsInBothArrangementsInPlace) {
  struct Head {
    int size, dimensions, offset;
  };
  const Mirror at = positions(6);
  for (const Head head :
       {Head{128, 128, 0}, {64, 64, 0}, {80, 32, 0}, {80, 20, 0}, {192, 64, 128}, {576, 520, 8}, {13, 6, 2}}) {
    for (const bool neox : {false, true}) {
      for (const Layout layout : kLayouts) {
        const Mirror x = random(layout == Layout::transposed ? Format::f16 : Format::f32, {head.size, 3, 6, 2}, layout);
        const Rope operation{.parts = {{x, x}},
                             .positions = at,
                             .dimensions = head.dimensions,
                             .offset = head.offset,
                             .neox = neox,
                             .stream = stream()};
        rope(device(), operation);
        EXPECT_TRUE(Mirror(x).is(rotated(operation, std::cref(x), at), kError))
            << head.dimensions << " dimensions, neox " << neox << ", layout " << static_cast<int>(layout);
      }
    }
  }
}

TEST_F(Rotation, FollowsFrequencyFactorsAndYarn) {
  const Mirror at = positions(4);
  const Mirror x = random(Format::f32, {128, 2, 4, 1});
  const Mirror factors = blank(Format::f32, {64, 1, 1, 1}).fill([](const Index& i) { return 1 + i[0] / 9; });
  for (const float yarn : {0.0F, 0.75F, 1.0F}) {
    Mirror y = blank(Format::f32, x.sizes());
    const Rope operation{.parts = {{y, x}},
                         .positions = at,
                         .dimensions = 128,
                         .neox = true,
                         .base = 5000,
                         .frequency_factors = factors,
                         .frequency_scale = 0.25,
                         .attention_factor = 1.25,
                         .yarn_factor = yarn,
                         .original_context = 1024,
                         .stream = stream()};
    rope(device(), operation);
    EXPECT_TRUE(y.is(rotated(operation, std::cref(x), at, &factors), kError)) << yarn;
  }
}

TEST_F(Rotation, NormalisesHeadsAndFillsTheCachesInOneKernel) {
  const Mirror at = positions(3);
  const Mirror slots = blank(Integer::i64, {3, 1, 1, 1}).fill([](const Index& i) {
    return std::array{6, -1, 2}[i[0]];
  });
  for (const Layout layout : kLayouts) {
    const Mirror q = random(Format::f32, {128, 5, 3, 1}, layout, 3);
    const Mirror k = random(Format::f32, {128, 2, 3, 1}, layout, 3);
    const Mirror v = random(Format::f32, {72, 2, 3, 1}, layout);
    const Mirror weight = random(Format::f32, {128, 1, 1, 1});
    const Mirror keys = random(Format::f16, {128, 2, 7, 1}, layout);
    const Mirror values = random(Format::bf16, {72, 2, 7, 1}, layout);
    const Rope operation{.parts = {{q, q, weight}, {keys, k, weight, slots}, {values, v, {}, slots, false}},
                         .positions = at,
                         .dimensions = 128,
                         .neox = true,
                         .stream = stream()};
    rope(device(), operation);

    const auto normalized = [&](const Mirror& x) -> Values {
      return [&](const Index& i) {
        double squares = 0;
        for (std::int64_t c = 0; c < 128; ++c) squares += std::pow(x({c, i[1], i[2]}), 2);
        return x(i) / std::sqrt(squares / 128 + 1e-5) * weight(i);
      };
    };
    const auto cached = [](const Mirror& before, const Values& fresh) -> Values {
      return [&before, fresh](const Index& i) {
        return i[2] == 6 || i[2] == 2 ? fresh({i[0], i[1], i[2] == 6 ? 0 : 2}) : before(i);
      };
    };
    EXPECT_TRUE(Mirror(q).is(rotated(operation, normalized(q), at), kError));
    EXPECT_TRUE(Mirror(keys).is(cached(keys, rotated(operation, normalized(k), at)), kError));
    EXPECT_TRUE(Mirror(values).is(cached(values, std::cref(v)), 0));
  }
}

TEST(RopeArguments, AreRefusedWithTheRule) {
  const Tensor x = imagined(Format::f32, {64, 4, 3});
  const Tensor at = imagined(Integer::i32, {3});
  const auto run = [](const Rope& operation) { return [=] { rope(profile_only(), operation); }; };
  EXPECT_THAT(run({}), Refused("one to three parts"));
  EXPECT_THAT(run({.parts = {{x, x}}, .positions = imagined(Integer::i32, {2})}), Refused("positions is i32 [2,"));
  EXPECT_THAT(run({.parts = {{x, x}}, .positions = at, .dimensions = 7}), Refused("an even number of dimensions"));
  EXPECT_THAT(run({.parts = {{x, x}}, .positions = at, .dimensions = 64, .offset = 2}), Refused("must fit"));
  EXPECT_THAT(run({.parts = {{x, x}}, .positions = at, .frequency_factors = imagined(Format::f32, {31})}),
              Refused("must be [32,"));
  EXPECT_THAT(run({.parts = {{imagined(Format::mxfp4, {64, 4, 3}), x}}, .positions = at}), Refused("to mxfp4"));
  const Tensor other = imagined(Format::f32, {32, 4, 3});
  EXPECT_THAT(run({.parts = {{x, x}, {other, other}}, .positions = at}), Refused("heads differ in size"));
}

}  // namespace
}  // namespace kiln::test
