#include "ops/general.hpp"

#include <gtest/gtest.h>

#include <filesystem>

#include "jit/engine.hpp"

namespace kiln::test {
namespace {

struct Toolchain {
  const char* nvrtc;
  const char* target;
  Format format;
};

class LayerKernels : public testing::TestWithParam<Toolchain> {};

TEST_P(LayerKernels, AssembleWithoutLocalMemoryAndPassThePdlCheck) {
  const auto folder = std::filesystem::path(KILN_TOOLKITS_DIR) / GetParam().nvrtc;
  if (!std::filesystem::exists(folder))
    GTEST_SKIP() << "NVRTC " << GetParam().nvrtc << " is missing; ./test installs it";
  const Device device = Runtime({.nvrtc = folder}).target(GetParam().target);
  std::vector<jit::Ladder> ladders = ops::layer_ladders();
  for (jit::Ladder& ladder : ops::view_ladders(GetParam().format)) ladders.push_back(std::move(ladder));
  ladders.push_back(ops::weight_rows_ladder(GetParam().format));
  for (jit::Ladder& ladder : ladders) {
    for (jit::Rung& rung : ladder.rungs) {
      EXPECT_TRUE(rung.kernels.at(0).pdl) << ladder.subject;
      rung.kernels.at(0).options = {"--ptxas-options=--warn-on-local-memory-usage",
                                    "--ptxas-options=--warning-as-error"};
    }
    EXPECT_NO_THROW((void)jit::Engine::of(device)->select(ladder));
  }
}

INSTANTIATE_TEST_SUITE_P(, LayerKernels,
                         testing::Values(Toolchain{"11.8", "sm_35", Format::iq4_nl},
                                         Toolchain{"11.8", "sm_75", Format::q5_1},
                                         Toolchain{"12.8", "sm_120", Format::f16},
                                         Toolchain{"13.0", "sm_90", Format::q8_0}),
                         [](const auto& test) { return std::string(test.param.target); });

TEST(LayerFusions, AreThoseOfTheTableAndNoLongerOrShorterChain) {
  EXPECT_EQ(ops::fused_kernel({{Op::silu}, {Op::multiply}}), ops::LayerKernel::swiglu);
  EXPECT_EQ(ops::fused_kernel({{Op::scale}, {Op::tanh}, {Op::scale}}), ops::LayerKernel::soft_cap);
  EXPECT_EQ(ops::fused_kernel({{Op::silu}}), std::nullopt);
  EXPECT_EQ(ops::fused_kernel({{Op::silu}, {Op::multiply}, {Op::add}}), std::nullopt);
}

}  // namespace
}  // namespace kiln::test
