#include "ops/harness.hpp"

#include <filesystem>
#include <set>

#include "ops/catalogue.hpp"
#include "ops/planner.hpp"
#include "platform/scratch.hpp"

namespace kiln::test {
namespace {

ops::DryRun dry_run_of(const ops::Operation& operation, const Device& device) {
  ops::DryRun dry_run;
  ops::Planner planner(*jit::Engine::of(device), dry_run);
  operation.check();
  operation.plan(planner);
  return dry_run;
}

/// What a warm-up with no graph at hand builds for an operation.
std::vector<jit::Ladder> general_ladders_of(const ops::Operation& operation, const Profile& profile) {
  std::vector<jit::Ladder> all;
  for (const jit::Problem& problem : operation.problems())
    std::ranges::move(ops::ladders_of(problem, profile), std::back_inserter(all));
  for (jit::Ladder& ladder : all) std::erase_if(ladder.rungs, [](const jit::Rung& rung) { return rung.specialised; });
  return all;
}

void run_in_each_layout(const Case& tested, const measure::Gpu& gpu,
                        const std::function<void(const ops::Operation&)>& prepare) {
  for (const Layout layout : kLayouts) {
    SCOPED_TRACE(testing::Message() << "layout " << static_cast<int>(layout));
    Trial trial(&gpu, layout);
    const ops::Operation operation = tested.build(trial);
    prepare(operation);
    ops::run(gpu.device(), operation, gpu.stream());
    trial.check_results();
  }
}

TEST_P(Operations, AreRight) {
  static const Runtime runtime;
  if (runtime.device_count() == 0) GTEST_SKIP() << "no GPU";
  run_in_each_layout(GetParam(), measure::Gpu(runtime.device(0)), [](const ops::Operation& /*operation*/) {});
}

TEST_P(Operations, AreRightWithOnlyTheGeneralKernelsOfTheirProblems) {
  static const platform::test::Scratch folder;
  static const Runtime warming({.cache_dir = folder / "cache"});
  if (warming.device_count() == 0) GTEST_SKIP() << "no GPU";
  const Device warmed = warming.device(0);
  const Runtime without_compiler({.cache_dir = folder / "cache", .compile = false});
  run_in_each_layout(GetParam(), measure::Gpu(without_compiler.device(0)), [&](const ops::Operation& operation) {
    for (const jit::Ladder& ladder : general_ladders_of(operation, warmed.profile()))
      (void)jit::Engine::of(warmed)->select(ladder);
  });
}

TEST_P(Operations, AskOnlyForKernelsThatAWarmUpOrARecordBuilds) {
  for (const Layout layout : kLayouts) {
    const Device device = Runtime().target("sm_90");
    Trial trial(nullptr, layout);
    const ops::Operation operation = GetParam().build(trial);
    std::set<std::string> warmed;
    for (const jit::Ladder& ladder : general_ladders_of(operation, device.profile())) warmed.insert(ladder.subject);

    const ops::DryRun dry_run = dry_run_of(operation, device);
    EXPECT_FALSE(dry_run.launches.empty());
    for (const auto& [ladder, load] : dry_run.wanted) {
      const Candidate& kernel = ladder.rungs.front().kernels.front();
      const auto is_same = [&](const jit::Ladder& replayed) {
        const Candidate& other = replayed.rungs.front().kernels.front();
        return other.source == kernel.source && other.entry == kernel.entry &&
               other.shared_bytes == kernel.shared_bytes;
      };
      EXPECT_TRUE(std::ranges::any_of(ops::ladders_of(ladder.problem, device.profile()), is_same)) << ladder.subject;
      EXPECT_TRUE(ladder.rungs.front().specialised || warmed.contains(ladder.subject)) << ladder.subject;
    }
  }
}

TEST_P(Operations, GenerateKernelsThatCompileWithoutLocalMemory) {
  for (const auto& [version, target] : {std::pair{"13.0", "sm_90"}, {"11.8", "sm_35"}, {"11.8", "sm_75"}}) {
    const auto folder = std::filesystem::path(KILN_TOOLKITS_DIR) / version;
    if (!exists(folder)) GTEST_SKIP() << "NVRTC " << version << " is missing; ./test installs it";
    const Device device = Runtime({.nvrtc = folder}).target(target);
    for (const Layout layout : kLayouts) {
      Trial trial(nullptr, layout);
      for (auto& [ladder, load] : dry_run_of(GetParam().build(trial), device).wanted) {
        if (!ladder.rungs.front().specialised) continue;
        // A form of attention needs tensor cores, so Turing stands in for Kepler, but it has none for bf16.
        const bool is_form = ladder.problem.operation == "masked_attention";
        if (target == std::string_view(is_form ? "sm_35" : "sm_75")) continue;
        if (target == std::string_view("sm_75") && ladder.subject.find("bf16") != std::string::npos) continue;
        for (jit::Rung& rung : ladder.rungs) {
          if (rung.name == "portable") continue;  // on Kepler, portable attention spills at every size
          for (Candidate& kernel : rung.kernels)
            kernel.options = {"--ptxas-options=--warn-on-local-memory-usage", "--ptxas-options=--warning-as-error"};
        }
        const jit::Choice choice = jit::Engine::of(device)->select(ladder);
        EXPECT_TRUE(ladder.rungs[choice.plan.index].specialised) << ladder.subject << " for " << target;
      }
    }
  }
}

}  // namespace

void Trial::check_results() {
  EXPECT_FALSE(expectations_.empty());
  for (auto& [result, expected, error] : expectations_) EXPECT_TRUE(result.is(expected, error));
}

}  // namespace kiln::test
