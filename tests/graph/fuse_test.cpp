// Fusion and placement, on programs that are written by hand. ggml/models_test.py has those of real graphs.
#include "graph/fuse.hpp"

#include <gmock/gmock.h>

#include <random>

#include "graph/placement.hpp"
#include "ops/experts/routing.hpp"
#include "ops/matmul/product.hpp"
#include "ops/recurrent/recurrence.hpp"
#include "ops/rope/rope.hpp"
#include "ops/rows/copy.hpp"
#include "ops/rows/table.hpp"

namespace kiln::graph {
namespace {

using Kind = Value::Kind;
using ops::Function;
using testing::ElementsAre;

constexpr std::int64_t width = 256;

class Fusion : public testing::Test {
 protected:
  /// Each has a home of its own, unless it is given another's.
  Tensor value(Kind kind, const ops::Sizes& sizes, Format format = Format::f32, const Tensor& home_of = {}) {
    const Tensor operand = ops::reshaped({symbolic_address(static_cast<int>(program_.values.size())), format}, sizes);
    auto* home = reinterpret_cast<std::byte*>((program_.values.size() + 1) << 24U);
    program_.values.push_back({kind, ops::given(home_of) ? program_.values[value_of(home_of)].home : home,
                               static_cast<std::size_t>(operand.strides[3] * sizes[3])});
    return operand;
  }
  Tensor rows(Kind kind, const Tensor& home_of = {}) {
    return value(kind, {width, tokens_, 1, 1}, Format::f32, home_of);
  }

  Tensor product(const Tensor& x, const Tensor& y, Format format = Format::q4_k) {
    program_.steps.emplace_back(
        ops::Product{.parts = {{y, {value(Kind::persistent, {width, width, 1, 1}, format)}}}, .x = x});
    return y;
  }
  Tensor chain(const Tensor& x, ops::Chain steps, const Tensor& y) {
    program_.steps.emplace_back(ops::Map{y, x, std::move(steps)});
    return y;
  }
  Tensor norm(const Tensor& x, Kind kind = Kind::local) {
    const Tensor plain = rows(Kind::local);
    program_.steps.emplace_back(ops::Norm{.y = plain, .x = x});
    return chain(plain, {{Function::multiply, value(Kind::persistent, {width, 1, 1, 1})}}, rows(kind));
  }
  void feed_forward(Kind up_kind = Kind::local) {
    const Tensor state = rows(Kind::input), x = norm(state);
    const Tensor gate = product(x, rows(Kind::local)), up = product(x, rows(up_kind));
    const Tensor hidden = chain(gate, {{Function::silu}, {Function::multiply, up}}, rows(Kind::local));
    chain(product(hidden, rows(Kind::local)), {{Function::add, state}}, rows(Kind::result));
  }

  std::vector<std::string> fused_names() const {
    std::vector<std::string> names;
    for (const ops::Operation& step : fuse(program_).steps) names.push_back(step.name());
    return names;
  }

  Program program_;
  std::int64_t tokens_ = 1;
};

TEST_F(Fusion, MakesTwoStepsOfOneTokensFeedForward) {
  feed_forward();
  EXPECT_THAT(fused_names(), ElementsAre("norm+product+gate", "product+residual"));
}

TEST_F(Fusion, DoesTheSameForSeveralTokens) {
  tokens_ = 5;
  feed_forward();
  EXPECT_THAT(fused_names(), ElementsAre("norm+product+gate", "product+residual"));
}

TEST_F(Fusion, GivesEachProductTheNormIfTheirResultsAreTooLargeToComeTogether) {
  tokens_ = 20000;
  const Tensor x = norm(rows(Kind::input));
  product(x, rows(Kind::result));
  product(x, rows(Kind::result));
  EXPECT_THAT(fused_names(), ElementsAre("norm+product", "norm+product"));
}

TEST_F(Fusion, KeepsANormWhoseInputChangesBeforeTheProduct) {
  const Tensor state = rows(Kind::input), x = norm(state);
  chain(state, {{Function::silu}}, state);
  product(x, rows(Kind::result));
  EXPECT_THAT(fused_names(), ElementsAre("norm+weight", "elementwise*1", "product"));
}

TEST_F(Fusion, LetsAProductOwnAnXThatNothingElseReads) {
  tokens_ = 20;
  const auto owns_x = [&](Kind kind, bool is_residual) {
    program_ = {};
    const Tensor x = chain(rows(Kind::input), {{Function::silu}}, rows(kind));
    chain(product(x, rows(Kind::local)), {{Function::add, is_residual ? x : rows(Kind::input)}}, rows(Kind::result));
    return fuse(program_).steps.back().as<ops::Product>()->owns_x;
  };
  EXPECT_TRUE(owns_x(Kind::local, false));
  EXPECT_FALSE(owns_x(Kind::result, false));
  EXPECT_FALSE(owns_x(Kind::local, true));
}

TEST_F(Fusion, ReadsTheOnlyRowOfATableWhereItLiesUnlessItChanges) {
  const auto names = [&](std::int64_t tokens, bool changes) {
    program_ = {};
    tokens_ = tokens;
    Tensor numbers = value(Kind::input, {tokens, 1, 1, 1});
    numbers.type = Integer::i32;
    const Tensor state = rows(Kind::input), y = product(rows(Kind::input), rows(Kind::local));
    const Tensor picked_y = rows(Kind::local), picked_state = rows(Kind::local);
    program_.steps.emplace_back(ops::GetRows{picked_y, {y}, numbers});
    program_.steps.emplace_back(ops::GetRows{picked_state, {state}, numbers});
    if (changes) chain(state, {{Function::silu}}, state);
    chain(picked_y, {{Function::add, picked_state}}, rows(Kind::result));
    return fused_names();
  };
  EXPECT_THAT(names(1, false), ElementsAre("product+residual"));
  EXPECT_THAT(names(1, true), ElementsAre("get_rows", "elementwise*1", "product+residual"));
  EXPECT_THAT(names(2, false), ElementsAre("product", "get_rows", "get_rows", "elementwise*1"));
}

TEST_F(Fusion, GivesAProductOfManyTokensTheGateBeforeIt) {
  const auto names = [&](std::int64_t tokens, Kind kind) {
    program_ = {};
    tokens_ = tokens;
    const Tensor both = value(Kind::input, {2 * width, tokens, 1, 1});
    const Tensor gate = ops::sliced(both, 0, 0, width), values = ops::sliced(both, 0, width, width);
    product(chain(gate, {{Function::gelu}, {Function::multiply, values}}, rows(kind)), rows(Kind::result));
    return fused_names();
  };
  EXPECT_THAT(names(9, Kind::local), ElementsAre("gate+product"));
  EXPECT_THAT(names(8, Kind::local), ElementsAre("elementwise*2", "product"));
  EXPECT_THAT(names(9, Kind::result), ElementsAre("elementwise*2", "product"));
}

class LoraFusion : public Fusion {
 protected:
  Tensor adapted(const Tensor& x, std::int64_t rank = 16, Kind kind = Kind::local) {
    const Tensor main = product(x, rows(Kind::local)), narrow = value(Kind::local, {rank, tokens_, 1, 1}),
                 wide = rows(Kind::local);
    const Tensor a = value(Kind::persistent, {width, rank, 1, 1}, Format::f16),
                 b = value(Kind::persistent, {rank, width, 1, 1}, Format::f16);
    program_.steps.emplace_back(ops::Product{.parts = {{narrow, {a}}}, .x = x});
    program_.steps.emplace_back(ops::Product{.parts = {{wide, {b}}}, .x = narrow});
    const Tensor term = chain(wide, {{Function::scale, {}, 0.5}}, rows(Kind::local));
    return chain(main, {{Function::add, term}}, rows(kind));
  }
};

TEST_F(LoraFusion, KeepsAFeedForwardsFusions) {
  tokens_ = 3;
  const Tensor state = rows(Kind::input), x = norm(state), gate = adapted(x), up = adapted(x);
  const Tensor hidden = chain(gate, {{Function::silu}, {Function::multiply, up}}, rows(Kind::local));
  chain(adapted(hidden), {{Function::add, state}}, rows(Kind::result));
  EXPECT_THAT(fused_names(), ElementsAre("norm+product|product", "low_rank|low_rank", "norm+product+bias+gate",
                                         "product", "low_rank", "product+bias+residual"));
}

TEST_F(LoraFusion, KeepsProductsWithAndWithoutOneTogetherAndTakesTheirBiases) {
  const Tensor x = rows(Kind::input);
  chain(adapted(x), {{Function::add, value(Kind::persistent, {width, 1, 1, 1})}}, rows(Kind::result));
  product(x, rows(Kind::result));
  adapted(x, 8, Kind::result);
  EXPECT_THAT(fused_names(),
              ElementsAre("product|product", "low_rank+bias|low_rank", "product+bias|product|product+bias"));
}

TEST_F(LoraFusion, LeavesALargeRankToTheProducts) {
  adapted(rows(Kind::input), 256, Kind::result);
  EXPECT_THAT(fused_names(), testing::Each(testing::Not(testing::HasSubstr("low_rank"))));
}

class RopeFusion : public Fusion {
 protected:
  /// A product, and the rope of its heads.
  Tensor layer(const Tensor& x, ops::Rope rope) {
    const ops::Sizes heads{64, width / 64, tokens_, 1};
    const Tensor q = product(x, rows(Kind::local)), y = rows(Kind::result);
    rope.parts = {{ops::reshaped(y, heads), ops::reshaped(q, heads)}};
    program_.steps.emplace_back(rope);
    return y;
  }
  Tensor positions() {
    Tensor list = value(Kind::input, {tokens_, 1, 1, 1});
    list.type = Integer::i32;
    return list;
  }
};

TEST_F(RopeFusion, LetsProductsTurnTheirResultsByOneTableForEachBase) {
  ops::Rope rope{{.parts = {}, .positions = positions()}};
  const Tensor second = layer(layer(rows(Kind::input), rope), rope);
  rope.base *= 2;
  layer(second, rope);
  EXPECT_THAT(fused_names(), ElementsAre("turns", "turns", "product+rope", "product+rope", "product+rope"));
}

TEST_F(RopeFusion, KeepsARopeWhosePairsAreNotNeighbours) {
  layer(rows(Kind::input), {{.parts = {}, .positions = positions(), .neox = true}});
  EXPECT_THAT(fused_names(), ElementsAre("product", "rope"));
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
  const Tensor x = norm(rows(Kind::input));
  product(x, rows(Kind::result));
  chain(x, {{Function::relu}}, rows(Kind::result));
  EXPECT_THAT(fused_names(), ElementsAre("norm+weight", "product", "elementwise*1"));
}

TEST_F(Fusion, PutsProductsOfOneFormatSideBySide) {
  const Tensor x = norm(rows(Kind::input));
  for (const Format format : {Format::q4_k, Format::q6_k, Format::q4_k}) product(x, rows(Kind::result), format);
  const Program fused = fuse(program_);
  ASSERT_EQ(fused.steps.size(), 1);
  std::vector<Type> types;
  for (const auto& part : fused.steps[0].as<ops::Product>()->parts) types.push_back(part.weights.tensor.type);
  EXPECT_THAT(types, ElementsAre(Type{Format::q4_k}, Type{Format::q4_k}, Type{Format::q6_k}));
}

TEST_F(Fusion, JoinsAChainOfAnyLengthThroughEitherInput) {
  Tensor x = rows(Kind::input);
  for (int i = 0; i < 50; ++i) {
    x = chain(rows(Kind::input), {{Function::subtract, x}}, rows(Kind::local));
    x = chain(x, {{Function::tanh}}, rows(i < 49 ? Kind::local : Kind::result));
  }
  ASSERT_THAT(fused_names(), ElementsAre("elementwise*100"));
  EXPECT_EQ(fuse(program_).steps[0].as<ops::Map>()->chain[2].function, Function::subtract_from);
}

TEST_F(Fusion, TakesCopiesIntoAChainUnlessOneRoundsInTheMiddle) {
  const auto copy = [&](const Tensor& x, Kind kind, Format format) {
    const Tensor y = value(kind, x.sizes, format);
    program_.steps.emplace_back(ops::Copy{y, x});
    return y;
  };
  const Tensor first = chain(copy(rows(Kind::input), Kind::local, Format::f32), {{Function::relu}}, rows(Kind::local));
  chain(copy(first, Kind::local, Format::f16), {{Function::tanh}, {Function::square}}, rows(Kind::result));
  EXPECT_THAT(fused_names(), ElementsAre("elementwise*1", "elementwise*2"));
}

TEST_F(Fusion, PutsChainsIntoTheNormBetweenThem) {
  tokens_ = 5;
  const Tensor x =
      chain(rows(Kind::input), {{Function::silu}, {Function::multiply, rows(Kind::input)}}, rows(Kind::local));
  chain(norm(x), {{Function::gelu}}, rows(Kind::result));
  EXPECT_THAT(fused_names(), ElementsAre("chain*2+norm+weight+chain*1"));
}

TEST_F(Fusion, LetsANormStoreTheSumThatOthersRead) {
  const Tensor sum = chain(rows(Kind::input), {{Function::add, rows(Kind::input)}}, rows(Kind::result));
  norm(sum, Kind::result);
  ASSERT_THAT(fused_names(), ElementsAre("residual+norm+weight"));
  EXPECT_EQ(fuse(program_).steps[0].as<ops::Norm>()->sum.data, sum.data);
}

TEST_F(Fusion, GivesAProductAShortChainWithoutOperands) {
  chain(product(rows(Kind::input), rows(Kind::local)), {{Function::relu}, {Function::square}}, rows(Kind::result));
  chain(product(rows(Kind::input), rows(Kind::local)), ops::Chain(5, {Function::tanh}), rows(Kind::result));
  EXPECT_THAT(fused_names(), ElementsAre("product+chain*2", "product", "elementwise*5"));
}

TEST_F(Fusion, LetsAProductWriteWhereItsResultIsCopiedTo) {
  const Tensor copied = product(rows(Kind::input), rows(Kind::local));
  program_.steps.emplace_back(ops::Copy{rows(Kind::result), copied});
  EXPECT_THAT(fused_names(), ElementsAre("product"));
}

TEST_F(Fusion, ChoosesExpertsByBiasedScoresAndWeighsThemByPlainOnes) {
  const Tensor logits = rows(Kind::input), bias = value(Kind::persistent, {width, 1, 1, 1});
  const Tensor scores = chain(logits, {{Function::sigmoid}}, rows(Kind::local));
  const Tensor biased = chain(scores, {{Function::add, bias}}, rows(Kind::local));
  Tensor order = rows(Kind::local);
  order.type = Integer::i32;
  program_.steps.emplace_back(ops::Routing{{.experts = order, .logits = biased, .scoring = Scoring::none}});
  program_.steps.emplace_back(
      ops::GetRows{value(Kind::result, {1, 4, 1, 1}), {ops::one_a_row(scores)}, ops::sliced(order, 0, 0, 4)});
  ASSERT_THAT(fused_names(), ElementsAre("route+bias"));
  const ops::Routing routing = *fuse(program_).steps[0].as<ops::Routing>();
  EXPECT_EQ(routing.scoring, Scoring::sigmoid);
  EXPECT_EQ(routing.logits.data, logits.data);
  EXPECT_EQ(routing.bias.data, bias.data);
}

class StateFusion : public Fusion {
 protected:
  static constexpr std::int64_t head = 16, state = head * head;

  /// As llama.cpp has it: a look-up, a result that holds y and then the state, and a copy of that into the cache.
  void delta_net(Kind looked_up_kind, Kind result_kind) {
    const Tensor table = value(looked_up_kind, {state, 1, 1, 1}), both = value(result_kind, {head + state, 1, 1, 1});
    Tensor row = value(Kind::input, {1, 1, 1, 1});
    row.type = Integer::i32;
    const auto input = [&](std::int64_t channels) { return value(Kind::input, {channels, 1, 1, 1}); };
    const Tensor y = ops::sliced(both, 0, 0, head), last = ops::sliced(both, 0, head, state);
    program_.steps.emplace_back(ops::GetRows{table, {cache_}, row});
    program_.steps.emplace_back(ops::Recurrence{.y = y,
                                                .v = input(head),
                                                .q = input(head),
                                                .k = input(head),
                                                .gate = input(1),
                                                .rate = input(1),
                                                .states = {.table = table, .last = last}});
    program_.steps.emplace_back(ops::Copy{ops::sliced(cache_, 1, 2, 1), last});
    chain(y, {{Function::relu}}, value(Kind::result, y.sizes));
  }

  Tensor cache_ = value(Kind::persistent, {state, 4, 1, 1});
};

TEST_F(StateFusion, ReadsAndWritesAStateInItsCache) {
  delta_net(Kind::local, Kind::local);
  ASSERT_THAT(fused_names(), ElementsAre("gather+delta_net", "elementwise*1"));
  const ops::States states = fuse(program_).steps[0].as<ops::Recurrence>()->states;
  EXPECT_EQ(states.table.data, cache_.data);
  EXPECT_EQ(states.last.data, ops::sliced(cache_, 1, 2, 1).data);
}

TEST_F(StateFusion, KeepsALookUpThatIsReadAfterTheGraph) {
  delta_net(Kind::result, Kind::local);
  EXPECT_THAT(fused_names(), ElementsAre("get_rows", "delta_net", "elementwise*1"));
}

TEST_F(StateFusion, KeepsTheCopyOfAStateThatIsReadAfterTheGraph) {
  delta_net(Kind::local, Kind::result);
  EXPECT_THAT(fused_names(), ElementsAre("get_rows", "delta_net", "copy", "elementwise*1"));
}

TEST_F(Fusion, MovesAResultThatWouldOverwriteWhatTheSameStepReads) {
  const Tensor x = rows(Kind::input);
  const Tensor y = product(norm(x), rows(Kind::local, x));
  chain(y, {{Function::multiply, y}}, rows(Kind::result));
  EXPECT_EQ(place(program_).value_or(Placement{{}, 1}).spare_bytes, 0);
  const Placement placement = place(fuse(program_)).value_or(Placement{});
  ASSERT_EQ(placement.spare_bytes, width * sizeof(float));
  EXPECT_EQ(placement.spare_offsets.at(value_of(y)), 0);
}

TEST_F(Fusion, IsRefusedIfNeitherOfTwoCollidingValuesCanMove) {
  const Tensor x = rows(Kind::input);
  product(norm(x), rows(Kind::result, x));
  EXPECT_TRUE(place(program_).has_value());
  EXPECT_FALSE(place(fuse(program_)).has_value());
}

TEST_F(Fusion, WritesSuchAResultElsewhereAndCopiesItHome) {
  const Tensor x = rows(Kind::input), apart = rows(Kind::result);
  const Tensor y = product(norm(x), rows(Kind::result, x));
  product(y, apart);
  Program fused = fuse(program_);
  copy_results_home(fused);
  const auto addresses = place(fused).value().addresses(fused, reinterpret_cast<std::byte*>(256));

  ASSERT_EQ(fused.steps.size(), 3);
  const ops::Copy& copy = *fused.steps.back().as<ops::Copy>();
  EXPECT_EQ(value_of(copy.x), value_of(y));
  EXPECT_EQ(ops::span_of(copy.y), ops::span_of(y));
  EXPECT_EQ(addresses[value_of(copy.y)], program_.values[value_of(y)].home);
  EXPECT_NE(addresses[value_of(y)], addresses[value_of(x)]);
  EXPECT_EQ(addresses[value_of(apart)], program_.values[value_of(apart)].home);
}

TEST_F(Fusion, PlacesValuesSoThatEachIsStillThereWhenItIsRead) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    program_ = {};
    std::vector<Tensor> all{rows(Kind::input)};
    const auto any = [&] { return all[random() % all.size()]; };
    for (int i = 0; i < 12; ++i) {
      const Tensor x = any();
      all.push_back(product(x, rows(Kind::local, random() % 2 == 0 ? any() : Tensor{})));
    }
    const auto addresses = place(program_).value_or(Placement{}).addresses(program_, reinterpret_cast<std::byte*>(256));
    std::map<std::byte*, int> holds{{addresses[0], 0}};
    for (const ops::Operation& step : program_.steps) {
      const auto& [parts, x] = std::tie(step.as<ops::Product>()->parts, step.as<ops::Product>()->x);
      holds[addresses[value_of(parts[0].y)]] = value_of(parts[0].y);
      ASSERT_EQ(holds[addresses[value_of(x)]], value_of(x)) << "round " << round;
    }
  }
}

}  // namespace
}  // namespace kiln::graph
