// That the compile matrix holds what it should and can fail, and the proof for the block-scaled kernel.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "api/catalogue.hpp"
#include "jit/shared.hpp"
#include "matrix/program/assemble.hpp"
#include "matrix/program/spills.hpp"
#include "platform/scratch.hpp"

namespace kiln::matrix {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Matrix : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      toolkits_.emplace(std::vector<std::string>{"11.8", "12.8", "13.0"});
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  [[nodiscard]] std::vector<jit::Assignment> assignments(std::string_view targets) const {
    return toolkits_ ? toolkits_->assignments(parse_targets(targets)) : std::vector<jit::Assignment>{};
  }

 private:
  std::optional<Toolkits> toolkits_;
};

bool is_block_scaled(const Cell& cell) { return std::ranges::count(cell.kernel.needs, Feature::block_scaled_mma) > 0; }

TEST_F(Matrix, HoldsExactlyWhatWarmUpsBuild) {
  const platform::test::Scratch scratch;
  for (const char* gpu : {"sm_52", "sm_75"}) {
    const jit::Assignment assignment = assignments(gpu).back();
    std::set<std::string> warmed;
    for (const Precision precision : {Precision::f16, Precision::int8, Precision::fp4}) {
      const Runtime runtime({.cache_dir = scratch / "cache",
                             .cache_readonly = std::vector<std::filesystem::path>{},
                             .cache_remote = "",
                             .nvrtc = assignment.compiler->file(),
                             .compile = true,
                             .precision = precision,
                             .log_level = LogLevel::error});
      jit::WarmPlan plan(false);
      plan.add(*jit::Engine::of(runtime.target(gpu)), api::catalogue_of({}));
      for (const auto& job : plan.jobs) warmed.insert(job.step.request.key.hex());
    }
    std::set<std::string> held;
    for (const Cell& cell : cells_of(Scope::full, {assignment})) {
      held.insert(jit::Request(cell.kernel, true, assignment.target.architecture, true).key.hex());
    }
    EXPECT_GT(held.size(), formats().size());
    EXPECT_EQ(held, warmed) << gpu;
  }
}

TEST_F(Matrix, SeesASpillAndAnErrorWithEveryCompiler) {
  const std::string source = R"(
    __global__ void __launch_bounds__(1024, 2) hold(volatile float* data) {
      float held[COUNT];
      #pragma unroll
      for (int i = 0; i < COUNT; i++) held[i] = data[i];
      #pragma unroll
      for (int i = 0; i < COUNT; i++) data[i] = held[COUNT - 1 - i];
    })";
  for (const jit::Assignment& assignment : assignments("sm_80")) {
    const auto holding = [&](const char* count) {
      return Cell{assignment, {.source = source, .definitions = {{"COUNT", count}}}, "a test"};
    };
    const auto usages = assemble_all({holding("4"), holding("100"), holding("nonsense")}, 2);
    ASSERT_EQ(usages.size(), 3);
    EXPECT_GE(usages[0].value_or(Usage{}).registers, 4);
    EXPECT_EQ(usages[0].value_or(Usage{}).spilled_bytes, 0);
    EXPECT_GT(usages[1].value_or(Usage{}).spilled_bytes, 0);
    EXPECT_FALSE(usages[2].has_value());
  }
}

TEST_F(Matrix, RemembersEachKernelsSpillsForEachCompiler) {
  const platform::test::Scratch scratch;
  std::ofstream(scratch / "spills").close();
  const std::vector<jit::Assignment> all = assignments("sm_80");
  const Cell spilling{all.at(0), {.name = "a"}, "a test"}, other_kernel{all.at(0), {.name = "b"}, "a test"};
  const Cell other_compiler{all.at(1), spilling.kernel, "a test"};
  Spills written(scratch / "spills");
  written.set(spilling, 12);
  written.save();
  const Spills spills(scratch / "spills");
  EXPECT_THAT((std::array{spills.of(spilling), spills.of(other_kernel), spills.of(other_compiler)}),
              ElementsAre(12, 0, 0));
}

TEST_F(Matrix, TheBlockScaledKernelAssemblesForSm120aAndSm121aAndIsAbsentElsewhere) {
  std::set<std::string> targets;
  for (Cell& cell : cells_of(Scope::full, assignments("all"))) {
    if (!is_block_scaled(cell) || !targets.insert(cell.target()).second) continue;
    EXPECT_THAT(cell.name(), HasSubstr("mxfp4"));
    EXPECT_GT(assemble(cell).registers, 0);
    // The instruction really is in it: without the suffix, the assembler stops there.
    cell.assignment.target.kind = target::Target::Kind::plain;
    EXPECT_THAT([&] { assemble(cell); }, ThrowsMessage<Error>(HasSubstr("block_scale")));
  }
  EXPECT_THAT(targets, ElementsAre("sm_120a 12.8", "sm_120a 13.0", "sm_121a 13.0"));
}

}  // namespace
}  // namespace kiln::matrix
