// The check and the tuner on a real GPU, with ladders that have been tampered with.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "api/catalogue.hpp"
#include "jit/selector.hpp"
#include "measure/parallel.hpp"
#include "ops/attention/plan.hpp"
#include "ops/matmul/mix.hpp"
#include "ops/matmul/plan.hpp"
#include "platform/library.hpp"
#include "platform/scratch.hpp"
#include "trial/check.hpp"
#include "trial/tune.hpp"

namespace kiln::trial {
namespace {

using ops::Bucket;
using testing::HasSubstr;

#define DRIVER(symbol) platform::Library("libcuda.so.1").function<decltype(symbol)>(#symbol)

constexpr WeightsShape shape{Format::q4_k, 4096, 4096};

/// The GPU is planned as an Ampere card, which is not known, so that first uses are checked.
class TrialOnGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (Runtime().device_count() == 0 || Runtime().device(0).profile().capability < 80) GTEST_SKIP() << "no GPU";
  }

  /// As a new process would have it.
  std::shared_ptr<jit::Engine> start(const std::filesystem::path& cache) {
    const auto log = [this](LogLevel /*level*/, std::string_view text) { warnings_ += text; };
    return jit::Engine::of(Runtime({.cache_dir = cache, .target = "80", .log = log}).device(0));
  }

  /// Of few tokens, with text put before the source of the rung that the GPU would get. It has no shape to tune on.
  static jit::Ladder planted(jit::Engine& engine, const std::string& text) {
    jit::Ladder ladder = ops::ladder_for({shape.format, Bucket::Size::few}, engine.profile(), {shape.format});
    ladder.rungs[engine.selector().best(without_key(ladder)).plan.index].kernels[0].source.insert(0, text);
    return ladder;
  }
  static jit::Ladder without_key(jit::Ladder ladder) {
    ladder.key.reset();
    return ladder;
  }
  static std::size_t unchecked_choice(jit::Engine& engine, const jit::Ladder& ladder) {
    return engine.selector().best(without_key(ladder)).plan.index;
  }

  platform::test::Scratch scratch_;
  std::string warnings_;
};

TEST_F(TrialOnGpu, FindsEveryKindOfLadderRight) {
  const auto engine = start(scratch_ / "cache");
  const WarmRequest request{.weights = {{.format = Format::iq3_s}, {.format = Format::f16}},
                            .kv_formats = {Format::bf16, Format::q4_0},
                            .head_sizes = {128, 576}};
  std::vector<jit::Ladder> ladders = api::catalogue_of(request, true)(engine->profile());
  std::erase_if(ladders, [](const jit::Ladder& ladder) { return !ladder.key.has_value(); });
  EXPECT_GE(ladders.size(), 30);
  for (const auto form : {gpu::attention::Form::masked, gpu::attention::Form::roped}) {
    const ops::AttentionKind kind{.size = 128, .rows = ops::AttentionRows::of_one_token, .form = form};
    ladders.push_back(ops::attention_ladder(engine->profile(), kind).ladder);
  }
  const std::vector formats{Format::q4_k, Format::q6_k};
  ladders.push_back(ops::Mix{{Format::q6_k}, ops::Sharing::summed, Bucket::Size::one}.ladder(engine->profile()));
  for (const auto size : {Bucket::Size::one, Bucket::Size::few, Bucket::Size::tile16}) {
    for (const auto sharing : {ops::Sharing::blocks, ops::Sharing::gated})
      ladders.push_back(ops::Mix{formats, sharing, size}.ladder(engine->profile()));
  }
  measure::for_pieces(ladders.size(), 1, [&](std::size_t i, std::size_t /*count*/) {
    const std::vector<Verdict> verdicts = check(*engine, ladders[i]);
    ASSERT_FALSE(verdicts.empty()) << ladders[i].subject;
    EXPECT_EQ(verdicts[0].fault, "") << verdicts[0].rung << " for " << ladders[i].subject;
  });
}

TEST_F(TrialOnGpu, StepsPastAWrongKernelAndRemembersIt) {
  for (int process = 0; process < 2; ++process) {
    warnings_.clear();
    const auto engine = start(scratch_ / "cache");
    const jit::Ladder ladder = planted(*engine, "#define KILN_EPILOGUE Chain<Function::relu>\n");
    EXPECT_GT(engine->select(ladder).plan.index, unchecked_choice(*engine, ladder));
    EXPECT_THAT(warnings_, HasSubstr("differs from the portable kernel"));
  }
}

TEST_F(TrialOnGpu, StepsPastAKernelThatFaultedInTheLastProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // the child starts anew, and learns the folder from a variable
  setenv("TRIAL_TEST_CACHE", (scratch_ / "cache").c_str(), 0);
  const std::filesystem::path cache = std::getenv("TRIAL_TEST_CACHE");
  const std::string trap = "#define fmaf(a, b, c) (__trap(), (a) + (b) + (c))\n";
  const auto first_use = [&] {
    const auto engine = start(cache);
    try {
      (void)engine->select(planted(*engine, trap));
    } catch (const Error& error) {
      std::fputs(error.what(), stderr);
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(first_use(), testing::ExitedWithCode(0), "Start the program again");
  unsetenv("TRIAL_TEST_CACHE");

  const auto engine = start(cache);
  const jit::Ladder ladder = planted(*engine, trap);
  EXPECT_GT(engine->select(ladder).plan.index, unchecked_choice(*engine, ladder));
  EXPECT_THAT(warnings_, HasSubstr("failed its check"));
}

#if CUDA_VERSION >= 12050
TEST_F(TrialOnGpu, OverrulesAWrongGuessOnAPartOfTheGpuAndKeepsToIt) {
  const auto engine = start(scratch_ / "cache");
  if (!engine->driver().stream_green_context) GTEST_SKIP() << "this driver has no green contexts";
  const CUdevice device = engine->gpu()->device();
  CUdevResource all{}, few{};
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  CUcontext context = nullptr;
  unsigned groups = 1;
  ASSERT_EQ(DRIVER(cuDeviceGetDevResource)(device, &all, CU_DEV_RESOURCE_TYPE_SM), CUDA_SUCCESS);
  ASSERT_EQ(DRIVER(cuDevSmResourceSplitByCount)(&few, &groups, &all, nullptr, 0, 32), CUDA_SUCCESS);
  ASSERT_EQ(DRIVER(cuDevResourceGenerateDesc)(&description, &few, 1), CUDA_SUCCESS);
  ASSERT_EQ(DRIVER(cuGreenCtxCreate)(&green, description, device, CU_GREEN_CTX_DEFAULT_STREAM), CUDA_SUCCESS);
  ASSERT_EQ(DRIVER(cuCtxFromGreenCtx)(&context, green), CUDA_SUCCESS);

  // The guess does without tensor cores.
  jit::Ladder ladder = ops::ladder_for({shape.format, Bucket::Size::tile128}, engine->profile(), shape);
  std::ranges::stable_partition(ladder.rungs,
                                [](const jit::Rung& rung) { return rung.name.starts_with("tiled.dp4a"); });
  engine->driver().context_push(context);
  const Tuned tuned = tune(*engine, ladder, {&shape, 1});
  engine->driver().context_pop(&context);

  ASSERT_GT(tuned.timings.size(), 4);
  EXPECT_THAT(tuned.timings[0].rung, HasSubstr("dp4a"));
  EXPECT_EQ(tuned.winner, std::ranges::min(tuned.timings, {}, &Timing::microseconds).rung);
  EXPECT_THAT(tuned.winner, HasSubstr("mma"));
  EXPECT_EQ(start(scratch_ / "cache")->select(ladder).plan.name, tuned.winner);
}
#endif

}  // namespace
}  // namespace kiln::trial
