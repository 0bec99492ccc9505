// Which kernels a check launches. The fake driver computes nothing, so it finds them all right.
#include <algorithm>

#include "jit/fixture.hpp"
#include "jit/selector.hpp"
#include "measure/random.hpp"
#include "ops/matmul/launch.hpp"
#include "ops/matmul/mix.hpp"
#include "ops/matmul/plan.hpp"
#include "trial/check.hpp"
#include "trial/first_use.hpp"

namespace kiln::test {
namespace {

using Size = ops::Bucket::Size;
using enum Format;

class TrialSamples : public FakeMachine {
 protected:
  void start_on(fake::Gpu gpu) {
    gpu.memory = 1 << 30;
    machine_ = &plug_in({gpu});
    engine_ = jit::Engine::of(start().device(0));
    engine_->shared().try_ladder = trial::before_first_use;
  }

  /// The module of its last launch.
  CUmodule multiply(std::int64_t tokens, const std::vector<Format>& formats, bool gated = false) {
    std::vector<Weights> weights;
    for (const Format format : formats) {
      const WeightsShape shape{format, 256, 512};
      weights.emplace_back(engine_->device(), shape, measure::random_weights(shape, 0));
    }
    std::vector<ops::GroupPart> parts;
    for (const Weights& own : std::span(weights).subspan(gated ? 1 : 0))
      parts.push_back({&own, {.tokens = tokens, .gate = gated ? weights.data() : nullptr}});
    ops::Planner planner(*engine_, nullptr);
    EXPECT_TRUE(ops::plan_group(planner, parts, {}));
    return machine_->launches.back().module;
  }

  [[nodiscard]] std::ptrdiff_t launches_of(CUmodule module) const {
    return std::ranges::count(machine_->launches, module, &fake::Launched::module);
  }

  fake::Machine* machine_ = nullptr;
  std::shared_ptr<jit::Engine> engine_;
};

TEST_F(TrialSamples, OnAnUnknownGpuAMixRunsInItsCheckBeforeItsFirstUse) {
  start_on(kRtx3090);
  for (const auto& [tokens, gated] : {std::pair{1, false}, {1, true}, {8, false}}) {
    CUmodule mix = multiply(tokens, {q4_k, q6_k}, gated);
    EXPECT_EQ(launches_of(mix), 2) << tokens;
    EXPECT_NE(multiply(tokens, {q6_k}), mix);
    EXPECT_EQ(multiply(tokens, {q4_k, q6_k}, gated), mix);
    EXPECT_EQ(launches_of(mix), 3) << tokens;
  }
}

/// A dry run does not know the verdicts, and asks for it all the same.
TEST_F(TrialSamples, AMixIsNotRunIfOneOfItsFormatsHasFailedOnThatRung) {
  start_on(kRtx3090);
  const jit::Ladder own = ops::ladder_for({q4_k, Size::one}, engine_->profile(), {q4_k});
  const jit::Selection chosen = engine_->selector().select(own);
  (void)engine_->selector().findings().judge(own, own.rungs[chosen.plan.index], chosen.compiler(), true,
                                             [] { return "faults"; });
  const ops::Mix mix{{q4_k, q6_k}, ops::Sharing::blocks, Size::one};
  EXPECT_EQ(engine_->select(mix.ladder(engine_->profile())).plan.name, chosen.plan.name);
  EXPECT_EQ(machine_->launches.size(), 0);
}

TEST_F(TrialSamples, TheCheckOfAMixOfTilesRunsTheKernelThatProductsGet) {
  start_on(kH100);
  const ops::Mix mix{{q4_k, q6_k}, ops::Sharing::blocks, Size::tile16};
  ASSERT_EQ(trial::check(*engine_, mix.ladder(engine_->profile())).size(), 1);
  CUmodule checked = machine_->launches.back().module;
  EXPECT_EQ(multiply(16, mix.formats), checked);
  EXPECT_NE(multiply(16, {q6_k}), checked);
}

/// It refuses a gate, which it would otherwise ignore, and so differ.
TEST_F(TrialSamples, TheKernelForFewRowsIsGivenOnlyWhatItTakes) {
  start_on(kRtx3090);
  const ops::Bucket bucket{.format = f16, .size = Size::few, .narrow = true};
  const auto verdicts = trial::check(*engine_, ops::ladder_for(bucket, engine_->profile(), {f16}));
  ASSERT_EQ(verdicts.size(), 1);
  EXPECT_EQ(verdicts[0].rung, "narrow.f32");
  EXPECT_EQ(verdicts[0].fault, "");
}

}  // namespace
}  // namespace kiln::test
