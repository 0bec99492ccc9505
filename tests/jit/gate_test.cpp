#include "jit/fixture.hpp"

namespace kiln::test {
namespace {

using Gate = FakeMachine;

/// It fails the test if it is so much as read.
Candidate unreadable(std::vector<Feature> needs, int shared_bytes = 0) {
  return {.name = "fast", .file = "/no/such/file.cu", .needs = std::move(needs), .shared_bytes = shared_bytes};
}

const Candidate kPlain{.name = "plain", .source = kEmptyKernel};

TEST_F(Gate, RejectsTileLargerThanSmpboBeforeCompiling) {
  const Runtime runtime = start();
  const Kernel kernel =
      runtime.target("sm_120").kernel({unreadable({}, 106496), fast_then_plain({}, 101376)[0], kPlain});
  EXPECT_EQ(kernel.plan().index, 1);
  EXPECT_EQ(kernel.plan().shared_bytes, 101376);
  EXPECT_THAT(kernel.plan().rejected.at(0).reason, AllOf(HasSubstr("106496"), HasSubstr("101376")));
  EXPECT_EQ(compiles(runtime), 1);
}

TEST_F(Gate, RejectsWgmmaOnNewerGpusWithoutAWarning) {
  for (const char* target : {"sm_89", "sm_100", "sm_120"}) {
    const Plan plan = start().target(target).kernel({unreadable({Feature::wgmma}), kPlain}).plan();
    EXPECT_THAT(plan.rejected.at(0).reason, HasSubstr("needs wgmma (sm_90a)"));
  }
  EXPECT_THAT(warnings, IsEmpty());
  EXPECT_THAT(notes, ::testing::Contains(HasSubstr("needs wgmma")));
}

TEST_F(Gate, RefusesWithEveryReasonWhenNothingPasses) {
  Candidate wide = unreadable({});
  wide.threads = 2048;
  EXPECT_THAT(
      error_of(ErrorCode::refused,
               [&] {
                 (void)start().target("sm_75").kernel({unreadable({Feature::cp_async}), unreadable({}, 65537), wide});
               }),
      AllOf(HasSubstr("cp_async"), HasSubstr("65537"), HasSubstr("2048")));
}

TEST_F(Gate, With28KiBStepsDownToCublasOrPastItAndSaysSoOnce) {
  const jit::Ladder ladder{"q8_0 matmul",
                           {{.name = "tile", .kernels = {kPlain, unreadable({}, 34816)}},
                            {.name = "cublas", .kernels = {kPlain}, .uses_cublas = true},
                            {.name = "portable", .kernels = {kPlain}}}};
  options.smpbo = 28672;
  plug_in({kRtx3090});
  const auto engine = jit::Engine::of(start().device(0));
  for (int i = 0; i < 3; ++i) EXPECT_EQ(engine->select(ladder).plan.name, "portable");
  EXPECT_THAT(warnings, ElementsAre(AllOf(HasSubstr("34816"), HasSubstr("28672"), HasSubstr("no usable cuBLAS"))));

  folders.push_back(Path(KILN_FAKES_DIR) / "cublas13");
  EXPECT_EQ(jit::Engine::of(start().device(0))->select(ladder).plan.name, "cublas");
}

TEST_F(Gate, ACompileErrorIsNeverAStepDown) {
  error_of(ErrorCode::compile_failed, [&] { (void)start().target("sm_80").kernel({{.source = "nonsense"}, kPlain}); });
}

TEST_F(Gate, ExplainCompilesNothingAndPlansForAProfileWhoseCompilerIsAbsent) {
  const Runtime runtime = start();
  const jit::Ladder ladder = jit::ladder_of(fast_then_plain({Feature::dp4a}));
  EXPECT_EQ(jit::Engine::of(runtime.target("sm_90"))->explain(ladder).target, "sm_90a");
  EXPECT_EQ(jit::Engine::of(runtime.target("sm_61"))->explain(ladder).name, "fast");
  EXPECT_EQ(compiles(runtime), 0);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("sm_61 is not supported by NVRTC 13.0")));
}

TEST_F(Gate, DefinesOnlyTheDeclaredNeedsAndTheSharedBytes) {
  const std::string source = R"(
    #if !KILN_HAS_MMA_K16 || KILN_HAS_WGMMA || KILN_PDL || KILN_SHARED_BYTES != 512
    #error wrong definitions
    #endif
    __global__ void run() {})";
  EXPECT_NO_THROW(
      (void)start().target("sm_90").kernel({.source = source, .needs = {Feature::mma_k16}, .shared_bytes = 512}));
}

}  // namespace
}  // namespace kiln::test
