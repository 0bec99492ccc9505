// Which rung a product gets. Nothing here needs a GPU or compiles a kernel.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "jit/engine.hpp"
#include "jit/selector.hpp"
#include "jit/shared.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/matmul_draws.hpp"
#include "platform/scratch.hpp"

namespace kiln::test {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;
using text::cat;

bool needs(const jit::Rung& rung, Feature feature) {
  return std::ranges::any_of(rung.kernels,
                             [&](const Candidate& kernel) { return std::ranges::count(kernel.needs, feature) > 0; });
}

/// The limits, written apart from the gate and its tables.
bool within_limits(const jit::Rung& rung, const MatmulDraw& draw) {
  const Profile& gpu = draw.profile;
  const int c = gpu.capability;
  const bool cuda12 = gpu.driver_version == 0 || gpu.driver_version >= 12000;
  const auto met = [&](Feature feature, bool has) { return has || !needs(rung, feature); };
  const auto fits = [&](const Candidate& kernel) { return kernel.shared_bytes <= gpu.smpbo && kernel.threads <= 1024; };
  return std::ranges::all_of(rung.kernels, fits) && rung.precision <= draw.precision && met(Feature::dp4a, c >= 61) &&
         met(Feature::mma_k8, c >= 75 && gpu.tensor_cores) && met(Feature::mma_k16, c >= 80) &&
         met(Feature::cp_async, c >= 80) && met(Feature::bulk_copy, c >= 90 && cuda12) &&
         met(Feature::wgmma, c == 90 && cuda12) && met(Feature::block_scaled_mma, c == 120 || c == 121);
}

jit::Rung rung_for(const MatmulDraw& draw, bool has_cublas = true) {
  for (const jit::Rung& rung : draw.ladder().rungs) {
    if (draw.passes(rung) && (has_cublas || !rung.uses_cublas)) return rung;
  }
  throw Error(ErrorCode::refused, "no rung for " + draw.text());
}

Profile gpu(std::string_view name) { return parse_targets(name).front(); }
Profile with_smpbo(Profile profile, int smpbo) {
  profile.smpbo = smpbo;
  return profile;
}
MatmulProblem product(Format format, std::int64_t tokens) { return {{format, 14336, 4096}, tokens}; }

TEST(MatmulPlan, NoRungRoundsMoreCoarselyThanTheProductAllows) {
  using ops::Rounding;
  const auto first_rung = [](const char* target, Format format, ops::Bucket::Size size, Rounding rounding) {
    const jit::Ladder ladder = ops::ladder_for({.format = format, .size = size, .rounding = rounding}, gpu(target), {});
    return std::ranges::find_if(ladder.rungs,
                                [&](const jit::Rung& rung) {
                                  return !rung.uses_cublas && !jit::gate(rung, gpu(target), Precision::fp4);
                                })
        ->name;
  };
  constexpr auto many = ops::Bucket::Size::tile64, one = ops::Bucket::Size::one;
  EXPECT_THAT(first_rung("120", Format::mxfp4, many, Rounding::any), HasSubstr("fp4"));
  EXPECT_THAT(first_rung("120", Format::mxfp4, many, Rounding::int8), HasSubstr("int8"));
  EXPECT_THAT(first_rung("120", Format::mxfp4, many, Rounding::f16), HasSubstr("mma_f16"));
  EXPECT_THAT(first_rung("90", Format::q4_k, many, Rounding::none), HasSubstr("tiled.f32"));
  EXPECT_EQ(first_rung("90", Format::q4_k, one, Rounding::none), "stream.f32");
  EXPECT_EQ(first_rung("61", Format::q4_k, one, Rounding::f16), "vector.dp4a_int16");
}

/// The newest instruction that a rung multiplies with.
std::string kind_of(const jit::Rung& rung) {
  for (const Feature feature :
       {Feature::block_scaled_mma, Feature::wgmma, Feature::mma_k16, Feature::mma_k8, Feature::dp4a}) {
    if (needs(rung, feature)) return std::string(name(feature));
  }
  return rung.uses_cublas ? "cublas" : rung.name.starts_with("tiled.mma_f16_k4") ? "mma_k4" : "portable";
}

std::set<std::string> kernels_of(const jit::Rung& rung) {
  std::set<std::string> kernels;
  for (const Candidate& kernel : rung.kernels) kernels.insert(cat(kernel.entry, kernel.source, kernel.shared_bytes));
  return kernels;
}

/// A runtime with an empty cache and one compiler.
Runtime runtime_with(std::string_view nvrtc, const std::filesystem::path& cache, Precision precision) {
  return Runtime({.cache_dir = cache,
                  .cache_readonly = std::vector<std::filesystem::path>{},
                  .cache_remote = "",
                  .nvrtc = std::filesystem::path(KILN_TOOLKITS_DIR) / nvrtc,
                  .compile = true,
                  .precision = precision,
                  .record = "",
                  .log_level = LogLevel::error});
}

class MatmulPlanWithCompilers : public ::testing::Test {
 protected:
  void SetUp() override {
    for (const char* version : {"11.8", "12.8", "13.0"}) {
      if (!exists(std::filesystem::path(KILN_TOOLKITS_DIR) / version))
        GTEST_SKIP() << "NVRTC " << version << " is missing; ./test installs it";
    }
  }

  platform::test::Scratch scratch_;
};

TEST(MatmulPlan, AlwaysExistsWithOrWithoutCublasAndKeepsToTheLimits) {
  MatmulDraws draws(1);
  std::set<std::string> kinds;
  for (int i = 0; i < 12000; ++i) {
    const MatmulDraw draw = draws.next();
    const jit::Ladder ladder = draw.ladder();
    const auto methods = ops::methods_for(draw.bucket(), draw.profile);
    ASSERT_EQ(methods.size(), ladder.rungs.size()) << draw.text();
    for (std::size_t index = 0; index < methods.size(); ++index) {
      const jit::Rung& rung = ladder.rungs[index];
      if (!draw.passes(rung)) continue;
      ASSERT_TRUE(within_limits(rung, draw)) << rung.name << " for " << draw.text();
      ASSERT_FALSE(draw.too_wide_for_f16 && methods[index].in_halves()) << rung.name << " for " << draw.text();
      ASSERT_FALSE(draw.problem.experts_used > 0 && rung.uses_cublas) << draw.text();
      kinds.insert(kind_of(rung));
    }
    ASSERT_TRUE(draw.passes(ladder.rungs.back()) && !ladder.rungs.back().uses_cublas) << draw.text();
  }
  EXPECT_EQ(kinds.size(), 8) << "the draws must reach every kind of rung";
}

TEST_F(MatmulPlanWithCompilers, ARejectedCandidateNeverReachesTheCompiler) {
  MatmulDraws draws(2);
  const Runtime old = runtime_with("11.8", scratch_ / "cache", Precision::int8);
  const Runtime recent = runtime_with("13.0", scratch_ / "cache", Precision::int8);
  int poisoned = 0;
  for (int i = 0; i < 300; ++i) {
    MatmulDraw draw = draws.next();
    draw.precision = Precision::int8;
    jit::Ladder ladder = draw.ladder();
    for (jit::Rung& rung : ladder.rungs) {
      if (within_limits(rung, draw)) continue;
      ++poisoned;
      // Merely to assemble the source of such a candidate throws.
      for (Candidate& kernel : rung.kernels) kernel.options = {"-arch=sm_1"};
    }
    const bool needs_old = draw.profile.capability < 75 || draw.profile.driver_version != 0;
    const jit::Selector selector(jit::Shared::of(needs_old ? old : recent), {draw.profile, draw.profile.capability});
    jit::Selection selection;
    ASSERT_NO_THROW(selection = selector.select(ladder)) << draw.text();
    ASSERT_EQ(selection.steps.size(), ladder.rungs.at(selection.plan.index).kernels.size()) << draw.text();
    for (const Rejection& rejection : selection.plan.rejected) ASSERT_FALSE(rejection.reason.empty()) << draw.text();
  }
  EXPECT_GT(poisoned, 300);
}

TEST(MatmulPlan, GivesEachGenerationItsRungInEveryQuantisedFormat) {
  Profile gtx1660 = gpu("75");
  gtx1660.tensor_cores = false;
  struct Generation {
    Profile profile;
    const char* few_tokens;
    const char* many_tokens;
  };
  const std::vector<Generation> generations{
      {gpu("35"), "portable", "cublas"}, {gpu("52"), "portable", "cublas"}, {gpu("60"), "portable", "cublas"},
      {gpu("61"), "dp4a", "dp4a"},       {gpu("70"), "dp4a", "mma_k4"},     {gtx1660, "dp4a", "dp4a"},
      {gpu("75"), "mma_k8", "mma_k8"},   {gpu("80"), "mma_k16", "mma_k16"}, {gpu("86"), "mma_k16", "mma_k16"},
      {gpu("89"), "mma_k16", "mma_k16"}, {gpu("90"), "mma_k16", "wgmma"},   {gpu("100"), "mma_k16", "mma_k16"},
      {gpu("120"), "mma_k16", "mma_k16"}};
  for (const auto& [profile, few_tokens, many_tokens] : generations) {
    for (const Format format : formats()) {
      if (block_length(format) == 1) continue;
      for (const int tokens : {1, 8, 32, 512}) {
        const MatmulDraw draw{profile, product(format, tokens)};
        const bool stays_dp4a = profile.capability == 70 && format == Format::tq1_0;
        EXPECT_EQ(kind_of(rung_for(draw)), tokens <= 8 || stays_dp4a ? few_tokens : many_tokens) << draw.text();
      }
    }
  }
}

TEST(MatmulPlan, GivesKeplerAPortableKernelWithoutCublas) {
  EXPECT_EQ(kind_of(rung_for({gpu("35"), product(Format::q4_k, 512)}, false)), "portable");
}

TEST(MatmulPlan, GivesGeForceCardsInt8UnlessPrecisionForbidsIt) {
  for (const char* name : {"75", "86", "89", "120"}) {
    EXPECT_EQ(rung_for({gpu(name), product(Format::q4_k, 512)}).precision, Precision::int8) << name;
    EXPECT_THAT(kind_of(rung_for({gpu(name), product(Format::q4_k, 512), Precision::f16})), HasSubstr("mma")) << name;
  }
}

TEST(MatmulPlan, TakesBlockScaledMmaOnlyForMxfp4OnConsumerBlackwellWhenFp4IsAllowed) {
  for (const Profile& profile : parse_targets("all")) {
    for (const Format format : {Format::mxfp4, Format::nvfp4, Format::q4_0}) {
      for (const Precision precision : {Precision::int8, Precision::fp4}) {
        const MatmulDraw draw{profile, product(format, 512), precision};
        EXPECT_EQ(needs(rung_for(draw), Feature::block_scaled_mma),
                  profile.capability >= 120 && format == Format::mxfp4 && precision == Precision::fp4)
            << draw.text();
      }
    }
  }
}

TEST_F(MatmulPlanWithCompilers, OneWithoutTheInstructionGetsAnotherKernelBeforeCompiling) {
  const auto plan = [&](const char* nvrtc, const char* target) {
    return explain(runtime_with(nvrtc, scratch_ / "cache", Precision::fp4).target(target), product(Format::mxfp4, 512));
  };
  EXPECT_EQ(plan("12.8", "sm_120").precision, Precision::fp4);
  EXPECT_EQ(plan("13.0", "sm_121").precision, Precision::fp4);

  const Plan spark = plan("12.8", "sm_121");
  EXPECT_EQ(spark.target, "sm_120");
  EXPECT_NE(spark.precision, Precision::fp4);
  EXPECT_THAT(spark.rejected,
              Contains(Field(&Rejection::reason, AllOf(HasSubstr("block_scaled_mma"), HasSubstr("NVRTC 12.8")))));
  EXPECT_THAT(plan("11.8", "sm_90").rejected,
              Contains(Field(&Rejection::reason, AllOf(HasSubstr("wgmma"), HasSubstr("NVRTC 11.8")))));
}

TEST(MatmulPlan, KeepsWgmmaFromNewerGpusWhateverTheirSharedMemory) {
  for (const char* name : {"100", "120", "121"}) {
    const MatmulDraw draw{with_smpbo(gpu(name), 227 << 10), product(Format::q4_k, 512)};
    std::vector<std::string> reasons;
    for (const jit::Rung& rung : draw.ladder().rungs) {
      if (!needs(rung, Feature::wgmma)) continue;
      reasons.push_back(jit::gate(rung, draw.profile, draw.precision).value_or(jit::Objection{}).reason);
    }
    EXPECT_THAT(reasons, AllOf(::testing::Not(IsEmpty()), ::testing::Each(HasSubstr("needs wgmma")))) << name;
  }
}

TEST(MatmulPlan, With28KiBEveryQuantisedFormatKeepsATensorCoreTile) {
  for (const Format format : formats()) {
    if (block_length(format) == 1) continue;
    const MatmulDraw draw{with_smpbo(gpu("86"), 28672), product(format, 512)};
    EXPECT_EQ(kind_of(rung_for(draw)), "mma_k16") << draw.text();
  }
}

TEST(MatmulPlan, StepsDownToCublasWhenNoTileFitsAndPastItWhenItIsAbsent) {
  const MatmulDraw draw{with_smpbo(gpu("86"), 1024), product(Format::q8_0, 512)};
  EXPECT_EQ(kind_of(rung_for(draw)), "cublas");
  EXPECT_EQ(kind_of(rung_for(draw, false)), "portable");
}

TEST(MatmulPlan, TakesASmallerTileWhenTheBestIsOneByteOverTheLimit) {
  for (const char* name : {"86", "90", "120"}) {
    MatmulDraw draw{gpu(name), product(Format::q4_k, 512)};
    const jit::Rung best = rung_for(draw);
    const int bytes = best.kernels.front().shared_bytes;
    EXPECT_FALSE(jit::gate(best, with_smpbo(draw.profile, bytes), draw.precision).has_value());

    draw.profile.smpbo = bytes - 1;
    const auto objection = jit::gate(best, draw.profile, draw.precision).value_or(jit::Objection{});
    EXPECT_EQ(objection.kind, jit::Objection::Kind::notable);
    EXPECT_THAT(objection.reason, AllOf(HasSubstr(cat(bytes)), HasSubstr(cat(bytes - 1))));
    const jit::Rung smaller = rung_for(draw);
    EXPECT_LT(smaller.kernels.front().shared_bytes, bytes);
    EXPECT_EQ(kind_of(smaller), kind_of(best)) << name;
  }
}

TEST(MatmulPlan, ServesEveryTokenCountAndShapeWithAFixedFewKernels) {
  for (const char* name : {"35", "61", "86", "90"}) {
    std::map<ops::Bucket, MatmulDraw> by_bucket;
    for (const auto& [rows, columns] : {std::pair{14336, 4096}, {4096, 14336}, {33, 256}}) {
      for (std::int64_t tokens = 1; tokens <= 1 << 24; tokens += 1 + tokens / 64) {
        const MatmulDraw draw{gpu(name), {{Format::q4_k, rows, columns}, tokens}};
        by_bucket.emplace(draw.bucket(), draw);
      }
    }
    std::set<std::string> kernels;
    for (const auto& [bucket, draw] : by_bucket) kernels.merge(kernels_of(rung_for(draw)));
    EXPECT_LE(kernels.size(), 12) << name;
  }
}

TEST(MatmulPlan, WarmingAnArchitectureMissesNoKernelThatItsCardsAskFor) {
  MatmulDraws draws(3);
  for (int i = 0; i < 400; ++i) {
    MatmulDraw draw = draws.next();
    draw.too_wide_for_f16 = false;  // that depends on the weights' values, which a warm-up does not see
    Profile architecture = draw.profile;
    architecture.multiprocessors = 0;
    const WeightsShape& shape = draw.problem.weights;
    std::set<std::string> warmed;
    for (const jit::Ladder& ladder :
         ops::matmul_ladders(architecture, i % 2 == 0 ? shape : WeightsShape{shape.format})) {
      const auto first = std::ranges::find_if(ladder.rungs, [&](const jit::Rung& rung) { return draw.passes(rung); });
      ASSERT_NE(first, ladder.rungs.end()) << ladder.subject << " for " << draw.text();
      warmed.merge(kernels_of(*first));
    }
    ASSERT_TRUE(std::ranges::includes(warmed, kernels_of(rung_for(draw)))) << draw.text();
  }
}

TEST(MatmulPlan, RefusesShapesAndFormatsByName) {
  const platform::test::Scratch scratch;
  const Device device = runtime_with("13.0", scratch / "cache", Precision::int8).target("sm_90");
  const auto refusal = [&](const MatmulProblem& problem, const char* cause) {
    EXPECT_THAT([&] { explain(device, problem); }, ThrowsMessage<Error>(HasSubstr(cause)));
  };
  refusal({{Format::q4_k, 16, 2880}}, "q4_k row cannot hold 2880 weights; its length must be a multiple of 256");
  refusal({{Format::q4_0, 0, 32}}, "rows, not 0");
  refusal({{Format::q4_0, (1 << 22) + 1, 32}}, "rows, not 4194305");
  refusal({{Format::f16, 16, (1 << 20) + 1}}, "columns, not 1048577");
  refusal({{Format::f16, 16, 32, 4097}, 1, false, 1}, "matrices, not 4097");
  refusal({{Format::f16, 16, 32, 8}}, "hold 8 matrices");
  refusal({{Format::f16, 16, 32, 512}, 1, false, 257}, "experts, not 257");
  refusal({{Format::f16, 16, 32}, (1 << 24) + 1}, "tokens, not 16777217");
  refusal({{static_cast<Format>(4), 16, 256}}, "no format with the GGUF type number 4");
  EXPECT_THAT([] { parse_format("Q8_1"); }, ThrowsMessage<Error>(AllOf(HasSubstr("Q8_1"), HasSubstr("q4_k"))));
}

}  // namespace
}  // namespace kiln::test
