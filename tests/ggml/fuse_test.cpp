// Fusion and placement, on programs that are written by hand. llama_cpp_test.py has those of real graphs.
#include "ggml/fuse.hpp"

#include <gmock/gmock.h>

#include <random>

#include "ggml/placement.hpp"

namespace kiln::ggml {
namespace {

using Kind = Value::Kind;
using testing::ElementsAre;

constexpr std::int64_t width = 256;

class Fusion : public testing::Test {
 protected:
  /// Each has a home of its own, unless it is given another's.
  Operand value(Kind kind, const Sizes& sizes, Format format = Format::f32, const Operand& home_of = {}) {
    const Operand operand = Operand{.value = static_cast<int>(program_.values.size()), .type = format}.reshaped(sizes);
    auto* home = reinterpret_cast<std::byte*>((program_.values.size() + 1) << 24U);
    program_.values.push_back({kind, home_of ? program_.values[home_of.value].home : home,
                               static_cast<std::size_t>(operand.strides[3] * sizes[3])});
    return operand;
  }
  Operand rows(Kind kind, const Operand& home_of = {}) {
    return value(kind, {width, tokens_, 1, 1}, Format::f32, home_of);
  }

  Operand product(const Operand& x, const Operand& y, Format format = Format::q4_k) {
    program_.steps.emplace_back(
        step::Product{.parts = {{y, value(Kind::lasting, {width, width, 1, 1}, format)}}, .x = x});
    return y;
  }
  Operand chain(const Operand& x, std::vector<step::Elementwise::Stage> stages, const Operand& y) {
    program_.steps.emplace_back(step::Elementwise{y, x, std::move(stages)});
    return y;
  }
  Operand norm(const Operand& x, Kind kind = Kind::local) {
    const Operand plain = rows(Kind::local);
    program_.steps.emplace_back(step::Normalize{.y = plain, .x = x});
    return chain(plain, {{Op::multiply, value(Kind::lasting, {width, 1, 1, 1})}}, rows(kind));
  }
  void feed_forward(Kind up_kind = Kind::local) {
    const Operand state = rows(Kind::input), x = norm(state);
    const Operand gate = product(x, rows(Kind::local)), up = product(x, rows(up_kind));
    const Operand hidden = chain(gate, {{Op::silu}, {Op::multiply, up}}, rows(Kind::local));
    chain(product(hidden, rows(Kind::local)), {{Op::add, state}}, rows(Kind::result));
  }

  std::vector<std::string> fused_names() const {
    std::vector<std::string> names;
    for (const Step& step : fuse(program_).steps) names.push_back(name_of(step));
    return names;
  }

  Program program_;
  std::int64_t tokens_ = 1;
};

TEST_F(Fusion, MakesTwoStepsOfOneTokensFeedForward) {
  feed_forward();
  EXPECT_THAT(fused_names(), ElementsAre("norm+product+gate", "product+residual"));
}

TEST_F(Fusion, LeavesTheNormOfSeveralTokensApart) {
  tokens_ = 5;
  feed_forward();
  EXPECT_THAT(fused_names(), ElementsAre("norm+weight", "product+gate", "product+residual"));
}

TEST_F(Fusion, KeepsAProductWhoseResultIsReadAfterTheGraph) {
  feed_forward(Kind::result);
  EXPECT_THAT(fused_names(), ElementsAre("norm+product|product", "elementwise*2", "product+residual"));
}

TEST_F(Fusion, KeepsANormWhoseResultIsReadAfterTheGraph) {
  product(norm(rows(Kind::input), Kind::result), rows(Kind::result));
  EXPECT_THAT(fused_names(), ElementsAre("norm+weight", "product"));
}

TEST_F(Fusion, KeepsANormThatSomethingElseReads) {
  const Operand x = norm(rows(Kind::input));
  product(x, rows(Kind::result));
  chain(x, {{Op::relu}}, rows(Kind::result));
  EXPECT_THAT(fused_names(), ElementsAre("norm+weight", "product", "elementwise*1"));
}

TEST_F(Fusion, PutsProductsOfOneFormatSideBySide) {
  const Operand x = norm(rows(Kind::input));
  for (const Format format : {Format::q4_k, Format::q6_k, Format::q4_k}) product(x, rows(Kind::result), format);
  const Program fused = fuse(program_);
  ASSERT_EQ(fused.steps.size(), 1);
  std::vector<Type> types;
  for (const auto& part : std::get<step::Product>(fused.steps[0]).parts) types.push_back(part.weights.type);
  EXPECT_THAT(types, ElementsAre(Type{Format::q4_k}, Type{Format::q4_k}, Type{Format::q6_k}));
}

TEST_F(Fusion, MovesAResultThatWouldOverwriteWhatTheSameStepReads) {
  const Operand x = rows(Kind::input);
  const Operand y = product(norm(x), rows(Kind::local, x));
  chain(y, {{Op::relu}}, rows(Kind::result));
  EXPECT_EQ(place(program_).value_or(Placement{{}, 1}).spare_bytes, 0);
  const Placement placement = place(fuse(program_)).value_or(Placement{});
  ASSERT_EQ(placement.spare_bytes, width * sizeof(float));
  EXPECT_EQ(placement.spare_offsets.at(y.value), 0);
}

TEST_F(Fusion, IsRefusedIfNeitherOfTwoCollidingValuesCanMove) {
  const Operand x = rows(Kind::input);
  product(norm(x), rows(Kind::result, x));
  EXPECT_TRUE(place(program_).has_value());
  EXPECT_FALSE(place(fuse(program_)).has_value());
}

TEST_F(Fusion, PlacesValuesSoThatEachIsStillThereWhenItIsRead) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    program_ = {};
    std::vector<Operand> all{rows(Kind::input)};
    const auto any = [&] { return all[random() % all.size()]; };
    for (int i = 0; i < 12; ++i) {
      const Operand x = any();
      all.push_back(product(x, rows(Kind::local, random() % 2 == 0 ? any() : Operand{})));
    }
    const auto addresses = place(program_).value_or(Placement{}).addresses(program_, reinterpret_cast<std::byte*>(256));
    std::map<std::byte*, int> holds{{addresses[0], 0}};
    for (const Step& step : program_.steps) {
      const auto& [parts, x] = std::tie(std::get<step::Product>(step).parts, std::get<step::Product>(step).x);
      holds[addresses[parts[0].y.value]] = parts[0].y.value;
      ASSERT_EQ(holds[addresses[x.value]], x.value) << "round " << round;
    }
  }
}

}  // namespace
}  // namespace kiln::ggml
