#include <gtest/gtest.h>

#include <filesystem>

#include "jit/engine.hpp"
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
  for (const char* operation : {"views", "weight_rows"}) {
    const jit::Problem problem{operation, {{"format", static_cast<int>(GetParam().format)}}};
    std::ranges::move(ops::ladders_of(problem, device.profile()), std::back_inserter(ladders));
  }
  for (jit::Ladder& ladder : ladders) {
    for (jit::Rung& rung : ladder.rungs) {
      EXPECT_TRUE(rung.kernels.at(0).pdl) << ladder.subject;
      rung.kernels.at(0).options = {"--ptxas-options=--warn-on-local-memory-usage",
                                    "--ptxas-options=--warning-as-error"};
    }
    EXPECT_NO_THROW((void)jit::Engine::of(device)->select(ladder));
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
