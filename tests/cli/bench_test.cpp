#include "cli/model.hpp"
#include "cli/program.hpp"

namespace kiln::test {
namespace {

using testing::ElementsAre;

using Bench = ProgramTest;

TEST_F(Bench, RefusesWhatCannotBeBeforeLookingForAGpu) {
  small_model().save(folder_ / "model.gguf");
  expect_failure({"bench", "--shape", "4096"}, 2, "14336x4096");
  expect_failure({"bench", "--type", "q4_k", "--k", "100"}, 2, "multiple of 256");
  expect_failure({"bench", "--m", "1,0"}, 2, "--m takes");
  expect_failure({"bench", "--shape", "1048576X1048576"}, 2, "too large");
  expect_failure({"bench", "--model", "model.gguf", "--n", "8"}, 2, "--model gives the shapes");
  expect_failure({"bench", "--model", "model.gguf", "--type", "q4_k"}, 2, "no weights of that --type");
  expect_failure({"bench", "--model", "absent.gguf"}, 1, "absent.gguf");
}

TEST_F(Bench, FailsWithNoGpuAndPrintsNoFigures) {
  variables_["CUDA_VISIBLE_DEVICES"] = "-1";
  const Finished finished = kiln({"bench"});
  EXPECT_EQ(finished.status, 1);
  EXPECT_EQ(finished.out, "");
}

class BenchOnGpu : public ProgramTest {
 protected:
  void SetUp() override {
    if (report({"doctor"}).at("gpus").empty()) GTEST_SKIP() << "needs a GPU";
  }
};

TEST_F(BenchOnGpu, ChecksEachDistinctWeightOfAWarmedModelWithNoCompiler) {
  small_model().save(folder_ / "model.gguf");
  ASSERT_GT(report({"warm", "--model", "model.gguf"}).at("compiled"), 0);
  variables_["KILN_COMPILE"] = "never";
  const auto document = report({"bench", "--model", "model.gguf", "--m", "3"});
  const auto& cases = document.at("cases");
  ASSERT_THAT(column(cases, "tensor"), ElementsAre("blk.0.attn_q.weight", "output.weight", "blk.0.ffn_up_exps.weight"));
  EXPECT_EQ(cases[2].at("used"), 2);
  for (const auto& result : cases) EXPECT_EQ(result.at("correct"), true);
  EXPECT_THAT(document.at("skipped_types"), ElementsAre("q8_1"));
}

TEST_F(BenchOnGpu, TuneLeavesAMeasuredChoiceAndCheckFindsItRight) {
  const auto products = report({"tune", "--type", "q8_0"}).at("products");
  EXPECT_GE(products.size(), 5);
  const auto plan =
      report({"explain", "matmul", "--type", "q8_0", "--n", "4096", "--k", "4096", "--m", "512"}).at("plans")[0];
  EXPECT_EQ(plan.at("basis"), "measured");
  const auto checked = report({"check", "--type", "q8_0,f32", "--kv-type", "f16"});
  EXPECT_GT(checked.at("right"), products.size());
  EXPECT_TRUE(checked.at("wrong").empty());
}

TEST_F(BenchOnGpu, DoctorsProfileGivesTheKeysOfTheRealGpu) {
  write("gpu.json", kiln({"doctor", "--json"}).out);
  write("k.cu", "__global__ void k() {}");
  ASSERT_EQ(report({"compile", "k.cu", "--profile", "gpu.json"}).at("kernels")[0].at("origin"), "compiled");
  EXPECT_EQ(report({"compile", "k.cu"}).at("kernels")[0].at("origin"), "cache");
}

}  // namespace
}  // namespace kiln::test
