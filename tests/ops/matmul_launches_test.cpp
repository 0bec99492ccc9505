// What the products of a graph launch, one after another. Nothing here needs a GPU or compiles a kernel.
#include <gmock/gmock.h>

#include <cstring>

#include "jit/selector.hpp"
#include "matmul/arguments.cuh"
#include "ops/attention/attention.hpp"
#include "ops/catalogue.hpp"
#include "ops/matmul/product.hpp"
#include "ops/matmul/tuning.hpp"
#include "ops/planner.hpp"
#include "ops/rows/copy.hpp"
#include "ops/tensors.hpp"

namespace kiln::test {
namespace {

using enum Format;
using std::int64_t;
using testing::ElementsAre;

constexpr int64_t width = 4096;

class MatmulLaunches : public testing::Test {
 protected:
  MatmulLaunches() { planner_.take_as_sole_user(); }

  static ops::Product product(int64_t tokens, std::initializer_list<std::pair<Format, int64_t>> parts) {
    ops::Product made{.x = imagined(f32, {width, tokens})};
    for (const auto& [format, rows] : parts)
      made.parts.push_back({imagined(f32, {rows, tokens}), {imagined(format, {width, rows})}});
    return made;
  }

  static ops::Product normed(ops::Product made) {
    made.norm = {.y = made.x, .x = made.x, .weight = imagined(f32, {width})};
    return made;
  }

  static ops::Product experts(int64_t tokens) {
    return {.parts = {{imagined(f32, {768, 8, tokens}), {imagined(q4_k, {width, 768, 128})}}},
            .x = imagined(f32, {width, 1, tokens}),
            .experts = imagined(Integer::i32, {8, tokens})};
  }

  /// Each as its rung, and the number of any but the rung's first kernel.
  template <class... Steps>
  std::vector<std::string> launches(const Steps&... operations) {
    const std::vector<ops::Operation> steps{operations...};
    dry_run_.launches.clear();
    for (std::size_t i = 0; i < steps.size(); ++i) steps[i].check(), planner_.plan_step(steps, i);
    std::vector<std::string> names;
    names.reserve(dry_run_.launches.size());
    for (const auto& launch : dry_run_.launches)
      names.push_back(launch.kernel == 0 ? launch.rung : text::cat("pass ", launch.kernel));
    return names;
  }

  [[nodiscard]] const Launch& last_config() const { return dry_run_.launches.back().config; }
  [[nodiscard]] bool last_is_routed_early() const {
    gpu::Product first{};
    std::memcpy(&first, dry_run_.launches.back().arguments.data(), sizeof first);
    return first.routed_early;
  }

  Device device_ = Runtime().target("sm_90");
  ops::DryRun dry_run_;
  ops::Planner planner_{*jit::Engine::of(device_), dry_run_};
};

TEST_F(MatmulLaunches, QueriesKeysAndValuesShareOneWithTheirNorm) {
  const auto of = [&](int64_t tokens, Format values) {
    return launches(normed(product(tokens, {{q4_k, 4096}, {q4_k, 1024}, {values, 1024}})));
  };
  EXPECT_THAT(of(1, q6_k), ElementsAre("vector.bulk.mma_int16"));
  EXPECT_THAT(of(2, q4_k), ElementsAre("stream.bulk.mma_f16"));
  EXPECT_THAT(of(2, q6_k), ElementsAre("stream.bulk.mma_f16"));
  EXPECT_THAT(of(8, q6_k), ElementsAre("stream.bulk.mma_f16"));
  EXPECT_THAT(of(16, q6_k), ElementsAre("pass 2", "wgmma.128x16"));
  EXPECT_THAT(of(512, q4_k), ElementsAre("pass 2", "wgmma.128x128"));
  EXPECT_THAT(of(512, q6_k), ElementsAre("pass 2", testing::StartsWith("wgmma"), testing::StartsWith("wgmma")));
}

TEST_F(MatmulLaunches, TheProblemsOfAMixGiveTheKernelsThatItAsksForAtEveryTokenCount) {
  const auto of = [](int64_t tokens) { return product(tokens, {{q8_0, 1024}, {q4_k, 4096}, {q6_k, 1024}}); };
  const auto code_of = [](const jit::Ladder& ladder) {
    return ladder.rungs.front().kernels.at(0).source + ladder.rungs.front().kernels.at(0).entry;
  };
  std::vector<std::string> asked, warmed;
  for (const int64_t tokens : {1, 8, 16, 32, 64, 512}) launches(of(tokens));
  for (const auto& [ladder, load] : dry_run_.wanted) {
    if (ladder.problem.operation == "mixed_matmul") asked.push_back(code_of(ladder));
  }
  std::ranges::transform(ops::ladders_of(of(2).problems().at(3), device_.profile()), std::back_inserter(warmed),
                         code_of);
  EXPECT_EQ(asked.size(), 5);
  EXPECT_EQ(warmed, asked);
}

TEST_F(MatmulLaunches, NoMixIsWarmedForTokenCountsAtWhichAGpuHasNone) {
  const auto engine = jit::Engine::of(Runtime().target("sm_86"));
  std::vector<std::string> rungs;
  for (const auto& ladder : ops::ladders_of(product(2, {{q4_k, 64}, {q6_k, 64}}).problems().at(2), engine->profile()))
    rungs.push_back(engine->selector().best(ladder).plan.name);
  EXPECT_THAT(rungs, ElementsAre("vector.ring.mma_int16", "stream.ring.mma_f16", "stream.ring.mma_f16.x16", "general",
                                 "general"));
}

TEST_F(MatmulLaunches, FewRowsOfFloatsHaveAKernelOfTheirOwn) {
  EXPECT_THAT(launches(normed(product(3, {{f16, 16}, {f16, 16}}))), ElementsAre("narrow.f32"));
  EXPECT_THAT(launches(product(3, {{f16, 4096}})), ElementsAre("stream.bulk.mma_f16"));
}

TEST_F(MatmulLaunches, ASecondProductOfExpertsKnowsTheRoutingOfTheFirst) {
  EXPECT_THAT(launches(experts(32)), ElementsAre("pass 3", "pass 1", "wgmma.128x16"));
  EXPECT_FALSE(last_is_routed_early());
  EXPECT_THAT(launches(experts(32)), ElementsAre("pass 1", "wgmma.128x16"));
  EXPECT_TRUE(last_is_routed_early());

  launches(ops::Copy{imagined(Integer::i32, {8}), imagined(Integer::i32, {8})});  // it may have chosen anew
  launches(experts(1));
  EXPECT_FALSE(last_is_routed_early());
  launches(experts(1));
  EXPECT_TRUE(last_is_routed_early());
  launches(product(1, {{q4_k, 64}}));  // such as a shared expert
  launches(experts(1));
  EXPECT_TRUE(last_is_routed_early());
}

TEST_F(MatmulLaunches, ExpertsThatAreNotSortedShareOneWithTheirSum) {
  const auto of = [&](int64_t tokens) {
    return launches(ops::SummedExperts{experts(tokens),
                                       {.y = imagined(f32, {768, tokens}), .weights = imagined(f32, {8, tokens})}});
  };
  EXPECT_THAT(of(1), ElementsAre("vector.bulk.mma_int16"));
  EXPECT_THAT(of(8), ElementsAre("vector.bulk.mma_int16"));
  EXPECT_THAT(of(32), ElementsAre("pass 3", "pass 1", "wgmma.128x16", testing::_));
}

TEST_F(MatmulLaunches, AGateInAnotherFormatSharesOneWithItsMatrixOrElseThePass) {
  const auto of = [&](int64_t tokens, Format gate) {
    ops::Product gated = normed(product(tokens, {{q4_k, 14336}}));
    gated.gate = {imagined(gate, {width, 14336})};
    return launches(gated);
  };
  EXPECT_THAT(of(1, q8_0), ElementsAre("vector.bulk.mma_int16"));
  EXPECT_THAT(of(2, iq3_s), ElementsAre("stream.bulk.mma_f16"));
  EXPECT_THAT(of(16, iq3_s), ElementsAre("pass 2", "wgmma.128x16"));
  EXPECT_THAT(of(64, q6_k), ElementsAre("pass 2", "wgmma.128x64"));
  EXPECT_THAT(of(512, q6_k), ElementsAre("pass 2", testing::StartsWith("wgmma"), testing::StartsWith("wgmma")));
  EXPECT_THAT(of(2, q8_0), ElementsAre("stream.bulk.mma_f16", "stream.bulk.mma_f16"));  // its pieces are shorter
}

TEST_F(MatmulLaunches, AGatePacksItsResultsForAProductThatOwnsThem) {
  const auto of = [&](int64_t tokens, bool owns_x, Activation activation = Activation::silu) {
    ops::Product gated = normed(product(tokens, {{q4_k, width}})), down = product(tokens, {{q6_k, 1024}});
    gated.gate = gated.parts[0].weights, gated.activation = activation, down.owns_x = owns_x;
    return launches(gated, down);
  };
  const auto wgmma = testing::StartsWith("wgmma");
  EXPECT_THAT(of(16, true), ElementsAre("pass 2", wgmma, wgmma));
  EXPECT_THAT(of(2048, true), ElementsAre("pass 2", wgmma, wgmma));
  EXPECT_THAT(of(16, false), ElementsAre("pass 2", wgmma, "pass 1", wgmma));
  EXPECT_THAT(of(16, true, Activation::swiglu_oai), ElementsAre("pass 2", wgmma, "pass 1", wgmma));
}

TEST_F(MatmulLaunches, AttentionPacksItsResultsIfTheyAreMeansOfHalvesAndOnePassGivesThem) {
  const auto is_packed = [&](int64_t tokens, int64_t keys, Format format) {
    const Tensor cache = imagined(format, {128, keys, 8});
    ops::Product output = product(tokens, {{q4_k, width}});
    output.owns_x = true;
    Tensor y = imagined(f32, {128, 32, tokens});
    y.data = output.x.data = reinterpret_cast<void*>(std::uintptr_t{1} << 32U);  // apart from the others
    const auto all = launches(ops::FlashAttention{y, imagined(f32, {128, tokens, 32}), cache, cache}, output);
    return all.back().starts_with("wgmma") &&
           std::ranges::count(all, "pass 1") == (tokens > 16 ? (keys + 8191) / 8192 : 0);
  };
  EXPECT_TRUE(is_packed(16, 20000, q8_0));
  EXPECT_TRUE(is_packed(512, 8192, f16));
  EXPECT_FALSE(is_packed(512, 8448, f16));
  EXPECT_FALSE(is_packed(16, 512, bf16));
}

TEST_F(MatmulLaunches, AGateOnXJoinsThePassWhereThereIsOne) {
  const auto of = [&](int64_t tokens) {
    ops::Product gated = product(tokens, {{q4_k, 1024}});
    gated.gated_x = {gated.x, gated.x};
    return launches(gated);
  };
  EXPECT_THAT(of(16), ElementsAre("pass 2", "wgmma.128x16"));
  EXPECT_THAT(of(4), ElementsAre(testing::_, "stream.bulk.mma_f16"));
}

TEST_F(MatmulLaunches, ShortStreamsTakeTurnsInKeepingTheirBlocksApart) {
  const ops::Product square = product(1, {{q4_k, 4096}});
  launches(square);
  EXPECT_EQ(last_config().grid.x, 128);
  EXPECT_GT(2 * (last_config().shared_bytes + 1024), ops::tuning::multiprocessor_bytes);
  const int first_bytes = last_config().shared_bytes;
  launches(square);
  EXPECT_EQ(last_config().grid.x, 256);
  EXPECT_LE(first_bytes + last_config().shared_bytes + 2048, ops::tuning::multiprocessor_bytes);
}

}  // namespace
}  // namespace kiln::test
