// What tuning and checks have found decides the rung, in this process and in later ones.
#include "jit/fixture.hpp"
#include "jit/selector.hpp"

namespace kiln::test {
namespace {

class Findings : public FakeMachine {
 protected:
  void SetUp() override {
    FakeMachine::SetUp();
    plug_in({kRtx3090, {"NVIDIA GeForce RTX 3060", 86, 99}});
    for (const char* name : {"first", "second", "portable"})
      ladder.rungs.push_back({.name = name, .kernels = {{.source = kEmptyKernel}}});
  }

  /// Each call is as in a new process.
  template <class Action>
  auto on_gpu(int index, const Action& action) {
    const Runtime runtime = start();
    return action(*jit::Engine::of(runtime.device(index)));
  }
  std::string chosen(int index = 0) {
    return on_gpu(index, [&](jit::Engine& engine) { return engine.select(ladder).plan.name; });
  }
  void remember(const std::string& rung) {
    on_gpu(0, [&](jit::Engine& engine) { engine.selector().findings().remember(ladder, {rung, true}); });
  }
  std::string judge_first(bool again, const std::function<std::string()>& check) {
    return on_gpu(0, [&](jit::Engine& engine) {
      return engine.selector().findings().judge(ladder, ladder.rungs[0], 13000, again, check);
    });
  }

  jit::Ladder ladder{.subject = "a job", .key = 0};
};

TEST_F(Findings, ATunedRungIsKeptByThatModelOfGpuAlone) {
  remember("second");
  EXPECT_EQ(chosen(0), "second");
  EXPECT_EQ(chosen(1), "first");
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Findings, ATunedRungThatIsGoneOrCannotRunLeavesThePlannersChoice) {
  remember("of an older kiln");
  EXPECT_EQ(chosen(), "first");
  remember("second");
  ladder.rungs[1].kernels[0].needs = {Feature::wgmma};
  EXPECT_EQ(chosen(), "first");
}

TEST_F(Findings, AWrongRungIsPassedOverWithAWarningUntilItIsFoundRight) {
  remember("first");
  EXPECT_EQ(judge_first(false, [] { return "differs"; }), "differs");
  EXPECT_EQ(judge_first(false, [] { return ""; }), "differs") << "it is not checked twice unasked";
  EXPECT_EQ(chosen(), "second");
  EXPECT_THAT(warnings, ElementsAre(AllOf(HasSubstr("first: differs"), HasSubstr("kiln check"))));
  EXPECT_EQ(judge_first(true, [] { return ""; }), "");
  EXPECT_EQ(chosen(), "first");
}

#ifndef _WIN32
TEST_F(Findings, ARungWhoseCheckEndedItsProcessIsPassedOver) {
  EXPECT_EXIT(judge_first(false, []() -> std::string { std::_Exit(7); }), testing::ExitedWithCode(7), "");
  EXPECT_THAT(judge_first(false, [] { return ""; }), HasSubstr("ended the last process"));
  EXPECT_EQ(chosen(), "second");
}
#endif

TEST_F(Findings, ACheckThatCouldNotBeMadeCountsAgainstNoRung) {
  const auto no_room = []() -> std::string { throw Error(ErrorCode::out_of_memory, "full"); };
  EXPECT_EQ(error_of(ErrorCode::out_of_memory, [&] { judge_first(false, no_room); }), "full");
  EXPECT_EQ(judge_first(false, [] { return ""; }), "");
}

}  // namespace
}  // namespace kiln::test
