#include <gtest/gtest.h>

#include <filesystem>

#include "jit/engine.hpp"
#include "jit/selector.hpp"
#include "ops/catalogue.hpp"
#include "ops/general.hpp"

namespace kiln::test {
namespace {

struct Toolchain {
  const char* nvrtc;
  const char* target;
  Format format;
};

class GeneralKernels : public testing::TestWithParam<Toolchain> {};

TEST_P(GeneralKernels, AssembleWithoutLocalMemoryAndPassThePdlCheck) {
  const auto folder = std::filesystem::path(KILN_TOOLKITS_DIR) / GetParam().nvrtc;
  if (!std::filesystem::exists(folder))
    GTEST_SKIP() << "NVRTC " << GetParam().nvrtc << " is missing; ./test installs it";
  const Device device = Runtime({.nvrtc = folder}).target(GetParam().target);
  std::vector<jit::Ladder> ladders = ops::general_ladders();
  for (const char* operation : {"views", "weight_rows", "indexer"}) {
    const jit::Problem problem{operation, {{"format", static_cast<int>(GetParam().format)}}};
    std::ranges::move(ops::ladders_of(problem, device.profile()), std::back_inserter(ladders));
  }
  for (const std::string_view family : ops::optional_families)
    std::ranges::move(ops::ladders_of(ops::family_problem(family), device.profile()), std::back_inserter(ladders));
  for (jit::Ladder& ladder : ladders) {
    for (jit::Rung& rung : ladder.rungs) {
      for (Candidate& kernel : rung.kernels) {
        EXPECT_TRUE(kernel.pdl) << ladder.subject;
        kernel.options = {"--ptxas-options=--warn-on-local-memory-usage", "--ptxas-options=--warning-as-error"};
      }
    }
    const auto engine = jit::Engine::of(device);
    EXPECT_EQ(engine->select(ladder).plan.name, engine->selector().best(ladder).plan.name) << ladder.subject;
  }
}

INSTANTIATE_TEST_SUITE_P(, GeneralKernels,
                         testing::Values(Toolchain{"11.8", "sm_35", Format::iq4_nl},
                                         Toolchain{"11.8", "sm_75", Format::q5_1},
                                         Toolchain{"12.8", "sm_120", Format::f16},
                                         Toolchain{"13.0", "sm_90", Format::q8_0}),
                         [](const auto& test) { return std::string(test.param.target); });

}  // namespace
}  // namespace kiln::test
