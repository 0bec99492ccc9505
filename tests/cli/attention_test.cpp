#include "cli/program.hpp"

namespace kiln::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::StartsWith;

using AttentionCommands = ProgramTest;

TEST_F(AttentionCommands, ExplainGivesEachTargetItsRungAndTheReasonsAgainstOthers) {
  const auto plans =
      report({"explain", "attention", "--type", "Q8_0", "--queries", "512", "--target", "90,12.0"}).at("plans");
  EXPECT_THAT(plans[0].at("chosen").at("name").get<std::string>(), StartsWith("wgmma"));
  EXPECT_THAT(plans[1].at("chosen").at("name").get<std::string>(), StartsWith("mma"));
  EXPECT_THAT(column(plans[1].at("rejected"), "reason"), Contains(HasSubstr("wgmma")));
}

TEST_F(AttentionCommands, ExplainStepsDownToWhatFitsSmpbo) {
  const auto plan = report({"explain", "attention", "--target", "90", "--smpbo", "28K"}).at("plans").at(0);
  EXPECT_LE(plan.at("chosen").at("shared_bytes"), 28672);
  EXPECT_THAT(column(plan.at("rejected"), "reason"), Contains(HasSubstr("28672")));
}

TEST_F(AttentionCommands, RefuseWhatCannotBeBeforeLookingForAGpu) {
  expect_failure({"explain", "attention", "--head-size", "100"}, 2, "multiple of 8");
  expect_failure({"explain", "attention", "--heads", "6", "--kv-heads", "4"}, 2, "cannot share");
  expect_failure({"bench", "attention", "--type", "q4_k"}, 2,
                 "f32, f16, bf16, f8_e4m3, q8_0, q4_0, q4_1, q5_0, q5_1 or iq4_nl");
  expect_failure({"bench", "attention", "--shape", "4096"}, 2, "512x8192");
  expect_failure({"bench", "attention", "--shape", "1X1000000000"}, 2, "too large");
  expect_failure({"bench", "attention", "--mask", "sliding"}, 2, "causal, tensor or none");
}

TEST_F(AttentionCommands, BenchChecksAndTimesEachShapeOnAGpu) {
  if (report({"doctor"}).at("gpus").empty()) GTEST_SKIP() << "needs a GPU";
  const auto cases =
      report({"bench", "attention", "--type", "f16", "--shape", "1x700,99x700", "--mask", "Tensor"}).at("cases");
  ASSERT_EQ(cases.size(), 2);
  for (const auto& result : cases) {
    EXPECT_EQ(result.at("correct"), true);
    EXPECT_GT(result.at("error"), 0);
    EXPECT_GT(result.at("microseconds"), 0);
  }
}

}  // namespace
}  // namespace kiln::test
