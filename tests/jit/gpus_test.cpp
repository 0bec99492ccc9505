// Which code each GPU gets, from which compiler, under which driver.
#include <thread>

#include "jit/fixture.hpp"

namespace kiln::test {
namespace {

using Gpus = FakeMachine;
const Candidate kPlain{.source = kEmptyKernel};

/// "sm_90a 13000": what the driver saw in the code that it last launched.
std::string last_launch(const fake::Machine& machine) {
  return cat(machine.launches.back().target, ' ', machine.launches.back().compiler);
}

TEST_F(Gpus, Rtx5090GetsSm120aAndItsBlockScaledKernelWhenFp4IsAllowed) {
  const auto& machine = plug_in({kRtx5090});
  const jit::Ladder ladder{"mxfp4",
                           {{"fp4", Precision::fp4, {fast_then_plain({Feature::block_scaled_mma})[0]}},
                            {"int8", Precision::int8, {kPlain}}}};
  const Plan by_default = jit::Engine::of(start().device(0))->select(ladder).plan;
  EXPECT_EQ(by_default.name, "int8");
  EXPECT_THAT(by_default.rejected.at(0).reason, HasSubstr("KILN_PRECISION"));

  options.precision = Precision::fp4;
  const jit::Choice choice = jit::Engine::of(start().device(0))->select(ladder);
  choice.kernels[0].launch({});
  EXPECT_EQ(choice.plan.name, "fp4");
  EXPECT_EQ(last_launch(machine), "sm_120a 13000");
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Gpus, EveryKnownTargetBuildsAndOnlyConsumerBlackwellGetsBlockScaledMma) {
  install({"11.8", "12.8", "13.4"});
  const Runtime runtime = start();
  const auto profiles = parse_targets("all");
  for (const Profile& profile : profiles) {
    const Kernel kernel = runtime.target(profile).kernel(fast_then_plain({Feature::block_scaled_mma}));
    EXPECT_EQ(kernel.plan().name, profile.capability >= 120 ? "fast" : "plain") << profile.name;
    EXPECT_EQ(kernel.plan().target, profile.name + (profile.capability >= 90 ? "a" : ""));
  }
  EXPECT_EQ(compiles(runtime), profiles.size());
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Gpus, K40AndRtx3090RunOnDriver470WithOnlyItsSymbols) {
  install({"13.0", "12.8", "11.8"});
  const auto& machine = plug_in({kK40, kRtx3090}, 11040);
  ASSERT_EQ(platform::Library(driver_file).function<void()>("cuLaunchKernelEx"), nullptr);
  const Runtime runtime = start();
  runtime.device(0).kernel(kPlain).launch({});
  EXPECT_EQ(last_launch(machine), "sm_35 11080");
  runtime.device(1).kernel({.source = kEmptyKernel, .shared_bytes = 99 << 10, .pdl = true}).launch({});
  EXPECT_EQ(last_launch(machine), "sm_86 11080");
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Gpus, OneThatNoCompilerSupportsNamesTheRemedyAndTheOthersWork) {
  install({"12.8"});
  const auto& machine = plug_in({kRtx3090, kK40}, 12080);
  const Runtime runtime = start();
  const std::string message =
      "GPU 1 (Tesla K40, sm_35) is not supported by NVRTC 12.8; install NVRTC 11.8 or set KILN_NVRTC";
  EXPECT_EQ(error_of(ErrorCode::no_compiler, [&] { (void)runtime.device(1).kernel(kPlain); }), message);
  runtime.device(0).kernel(kPlain).launch({});
  EXPECT_EQ(last_launch(machine), "sm_86 12080");

  const Diagnosis found = diagnose(runtime);
  EXPECT_EQ(found.gpus.at(0).problem, "");
  EXPECT_EQ(found.gpus.at(1).problem, message);
}

TEST_F(Gpus, PascalOnDriver580AsksForNvrtc12AndThenUsesIt) {
  const auto& machine = plug_in({kGtx1080, kRtx3090});
  EXPECT_THAT(error_of(ErrorCode::no_compiler, [&] { (void)start().device(0).kernel(kPlain); }),
              HasSubstr("install NVRTC 12.9"));
  install({"11.8", "13.0", "12.8"});
  const Runtime runtime = start();
  runtime.device(0).kernel(kPlain).launch({});
  EXPECT_EQ(last_launch(machine), "sm_61 12080");
  runtime.device(1).kernel(kPlain).launch({});
  EXPECT_EQ(last_launch(machine), "sm_86 13000");
}

TEST_F(Gpus, ACompilerNewerThanTheDriverIsNotUsed) {
  plug_in({kRtx3090}, 12040);
  EXPECT_THAT(error_of(ErrorCode::no_compiler, [&] { (void)start().device(0).kernel(kPlain); }),
              AllOf(HasSubstr("driver for CUDA 12.4"), HasSubstr("update the driver, or install NVRTC 12.9")));
}

TEST_F(Gpus, ACachedEntryNewerThanTheDriverIsPassedOver) {
  EXPECT_EQ(start().target("sm_86").kernel(kPlain).compiler(), "13.0");
  install({"12.8", "13.0"});
  const auto& machine = plug_in({kRtx3090}, 12040);
  start().device(0).kernel(kPlain).launch({});
  EXPECT_EQ(last_launch(machine), "sm_86 12080");
  EXPECT_EQ(start().target("sm_86").kernel(kPlain).compiler(), "13.0");
}

TEST_F(Gpus, ANamedCompilerIsObeyedEvenOverTheCache) {
  EXPECT_EQ(start().target("sm_86").kernel(kPlain).compiler(), "13.0");
  for (const Path& named : {toolkit("11.8"), toolkit("11.8") / "lib", toolkit("11.8") / "lib/libnvrtc.so.11.2"}) {
    options.nvrtc = named;
    EXPECT_EQ(start().target("sm_86").kernel(kPlain).compiler(), "11.8") << named;
  }
}

TEST_F(Gpus, ANamedCompilerThatWillNotDoFailsLoudly) {
  install({"11.8", "13.0"});
  write(scratch / "libnvrtc.so", "not a library");
  for (const Path& named : {scratch / "absent", scratch / "libnvrtc.so", toolkit("13.0")}) {
    options.nvrtc = named;
    EXPECT_THAT(error_of(ErrorCode::no_compiler, [&] { (void)start().target("sm_35").kernel(kPlain); }),
                HasSubstr("KILN_NVRTC names"));
  }
}

TEST_F(Gpus, ACompilerThatCannotWorkCountsAsNone) {
  for (const auto& [fake, cause] : {std::pair("nvrtc_old", "is NVRTC 11.5, and kiln needs 11.6 or later"),
                                    std::pair("nvrtc_broken", "cannot compile an empty source")}) {
    folders = {Path(KILN_FAKES_DIR) / fake};
    EXPECT_THAT(error_of(ErrorCode::no_compiler, [&] { (void)start().target("sm_86").kernel(kPlain); }),
                AllOf(HasSubstr(cause), HasSubstr("install")));
  }
  folders.push_back(libraries_of(toolkit("11.8")));
  EXPECT_EQ(start().target("sm_86").kernel(kPlain).compiler(), "11.8");
}

TEST_F(Gpus, RubinGetsItsFamilysCodeUntilACompilerKnowsIt) {
  const auto& machine = plug_in({{"NVIDIA Rubin", 107, 227}});
  start().device(0).kernel(kPlain).launch({});
  EXPECT_THAT(last_launch(machine), testing::StartsWith("sm_103"));
  EXPECT_THAT(warnings, ElementsAre(AllOf(HasSubstr("sm_103f"), HasSubstr("install NVRTC 13.4"))));
}

TEST_F(Gpus, AMisnamedCompilerIsReportedEvenWhenTheCacheServes) {
  (void)start().target("sm_86").kernel(kPlain);
  options.nvrtc = scratch / "absent";
  EXPECT_TRUE(start().target("sm_86").kernel(kPlain).from_cache());
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("KILN_NVRTC names")));
}

TEST_F(Gpus, NewerThanTheCompilerGetsACompatibleCubinWithAWarning) {
  install({"12.8"});
  const auto& machine = plug_in({{"NVIDIA GB10", 121, 99}, {"NVIDIA B300", 103, 227}});
  const Runtime runtime = start();
  runtime.device(0).kernel(kPlain).launch({});
  EXPECT_EQ(last_launch(machine), "sm_120 12080");
  runtime.device(1).kernel(kPlain).launch({});
  EXPECT_EQ(last_launch(machine), "sm_100 12080");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("runs sm_120 code from NVRTC 12.8"), HasSubstr("install NVRTC 13.0")));
}

TEST_F(Gpus, NewerThanEveryCubinGetsPtxUntilABetterCompilerComes) {
  install({"11.8"});
  const auto& machine = plug_in({kRtx5090});
  start().device(0).kernel(kPlain).launch({});
  EXPECT_EQ(last_launch(machine), "compute_90 11080");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("compute_90 PTX")));
  EXPECT_TRUE(start().device(0).kernel(kPlain).from_cache());

  install({"11.8", "13.0"});
  start().device(0).kernel(kPlain).launch({});
  EXPECT_EQ(last_launch(machine), "sm_120a 13000");
}

TEST_F(Gpus, PtxNewerThanTheDriverIsNeverProduced) {
  install({"11.8", "12.8"});
  const auto& machine = plug_in({kH100}, 12040);
  options.target = "sm_80";
  start().device(0).kernel(kPlain).launch({});
  EXPECT_EQ(last_launch(machine), "compute_80 11080");
}

TEST_F(Gpus, SuffixedCodeIsNeverLoadedOnAnotherCapability) {
  for (const auto& [offered, gpu] :
       {std::pair{"sm_120a", fake::Gpu{"GB10", 121, 99}}, {"sm_100a", {"B300", 103, 227}}}) {
    const auto& machine = plug_in({gpu});
    const Runtime runtime = start();
    jit::Shared& shared = jit::Shared::of(runtime);
    const auto any = [](const cache::Attributes&) { return 0; };
    const auto foreign =
        shared.store.find(cache::Key::parse(runtime.target(offered).kernel(kPlain).key()).value(), any);
    ASSERT_EQ(foreign.value().entry.attributes.at("target"), offered);
    shared.store.put(jit::Request(kPlain, false, gpu.capability, true).key, foreign->entry);

    options.compile = false;
    error_of(ErrorCode::not_cached, [&] { (void)start().device(0).kernel(kPlain); });
    options.compile = true;
    runtime.device(0).kernel(kPlain).launch({});
    EXPECT_EQ(last_launch(machine), cat("sm_", gpu.capability, "a 13000"));
  }
}

TEST_F(Gpus, ACompilerWithoutTheSuffixGivesThePlainTargetAndItsGates) {
  install({"11.8"});
  const auto& machine = plug_in({kH100});
  const Kernel kernel = start().device(0).kernel(fast_then_plain({Feature::wgmma}));
  kernel.launch({});
  EXPECT_EQ(kernel.plan().name, "plain");
  EXPECT_EQ(last_launch(machine), "sm_90 11080");
  EXPECT_THAT(warnings,
              ElementsAre(HasSubstr("needs wgmma, which NVRTC 11.8 does not have for sm_90; install NVRTC 13.0")));
}

TEST_F(Gpus, AnUnknownOneWorksWithWhatItReportsAndTheFeaturesThatCarryForward) {
  const auto& machine = plug_in({{"Future", 130, 300}});
  const Runtime runtime = start();
  EXPECT_EQ(runtime.device(0).kernel(fast_then_plain({Feature::block_scaled_mma})).plan().name, "plain");
  const Kernel kernel = runtime.device(0).kernel(fast_then_plain({Feature::bulk_copy, Feature::mma_k16}, 300 << 10));
  kernel.launch({});
  EXPECT_EQ(kernel.plan().name, "fast");
  EXPECT_EQ(last_launch(machine), "compute_121 13000");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("newer than this kiln"), HasSubstr("PTX")));
}

TEST_F(Gpus, ANonsensicalSmpboGivesWayToTheTableWithAWarning) {
  for (const int reported_kib : {0, 1, 1 << 20}) {
    warnings.clear();
    plug_in({{"NVIDIA GeForce RTX 5090", 120, reported_kib}});
    EXPECT_EQ(start().device(0).profile().smpbo, 101376);
    EXPECT_THAT(warnings, ElementsAre(AllOf(HasSubstr("smpbo"), HasSubstr("101376"))));
  }
}

TEST_F(Gpus, Rtx5090AndGtx1660EachHaveTheirOwnTargetFromManyThreads) {
  const auto& machine = plug_in({kRtx5090, kGtx1660});
  const Runtime runtime = start();
  {
    std::vector<std::jthread> threads;
    threads.reserve(16);
    for (int i = 0; i < 16; ++i) {
      threads.emplace_back([&, i] {
        const Kernel kernel = runtime.device(i % 2).kernel(fast_then_plain({Feature::mma_k8}));
        EXPECT_EQ(kernel.plan().name, i % 2 == 0 ? "fast" : "plain");
        kernel.launch({});
      });
    }
  }
  ASSERT_EQ(machine.launches.size(), 16);
  for (const auto& launch : machine.launches) EXPECT_EQ(launch.target, launch.device == 0 ? "sm_120a" : "sm_75");
  EXPECT_EQ(compiles(runtime), 2);
  EXPECT_EQ(machine.loads, 2);
}

TEST_F(Gpus, KilnTargetPlansAsTheOlderGpuAndRunsThroughPtx) {
  const auto& machine = plug_in({kH100});
  options.target = "8.9";
  const Device ada = start().device(0);
  EXPECT_EQ(ada.profile().smpbo, 99 << 10);
  ada.kernel(fast_then_plain({Feature::wgmma})).launch({});
  EXPECT_EQ(last_launch(machine), "compute_89 13000");

  options.target = "sm_61";  // older than anything that this compiler has
  const Kernel kernel = start().device(0).kernel(fast_then_plain({Feature::mma_k8}));
  kernel.launch({});
  EXPECT_EQ(kernel.plan().name, "plain");
  EXPECT_EQ(last_launch(machine), "compute_75 13000");

  options.target = "sm_120";
  EXPECT_THAT(error_of(ErrorCode::invalid_argument, [&] { (void)start().device(0); }), HasSubstr("KILN_TARGET"));
}

TEST_F(Gpus, EachGetsTheNewestCublasThatSupportsItAndItsDriver) {
  for (const char* folder : {"cublas12", "cublas11", "cublas13"}) folders.push_back(Path(KILN_FAKES_DIR) / folder);
  const auto chosen = [&](const fake::Gpu& gpu, int driver_version) {
    plug_in({gpu}, driver_version);
    return diagnose(start()).gpus.at(0).cublas.filename();
  };
  EXPECT_EQ(chosen(kK40, 11040), "libcublas.so.11");
  EXPECT_EQ(chosen(kGtx1080, 13000), "libcublas.so.12");
  EXPECT_EQ(chosen(kRtx3090, 12020), "libcublas.so.12");
  EXPECT_EQ(chosen(kRtx3090, 13000), "libcublas.so.13");
  EXPECT_EQ(chosen(kRtx5090, 12080), "");  // 12.4 predates it
}

TEST_F(Gpus, ACublasThatIsBoundToAnotherReleasesCompanionIsPassedOver) {
  plug_in({kRtx3090});
  folders = {Path(KILN_FAKES_DIR) / "cublas12_mixed"};
  EXPECT_THAT(diagnose(start()).gpus.at(0).cublas_problem, HasSubstr("cuBLASLt of another release"));
  for (const char* folder : {"cublas12", "cublas12_newer"}) folders.push_back(Path(KILN_FAKES_DIR) / folder);
  EXPECT_EQ(diagnose(start()).gpus.at(0).cublas.filename(), "libcublas.so.12.8.4");
}

TEST_F(Gpus, AProfileWithoutSmpboGetsThatOfItsArchitecture) {
  EXPECT_EQ(start().target(Profile{.capability = 86}).profile().smpbo, 99 << 10);
  EXPECT_EQ(start().target(Profile{.capability = 150}).profile().smpbo, 48 << 10);
}

TEST_F(Gpus, DiagnosisListsCompilersNewestFirstAndEachGpusFeatures) {
  install({"11.8", "13.0"});
  write(scratch / "broken/libnvrtc.so.12", "not a library");
  folders.insert(folders.begin(), scratch / "broken");
  plug_in({kGtx1660});
  const Diagnosis found = diagnose(start());
  ASSERT_EQ(found.compilers.size(), 3);
  EXPECT_EQ(found.compilers[0].version, "13.0");
  EXPECT_EQ(found.compilers[1].architectures.front(), 35);
  EXPECT_THAT(found.compilers[2].problem, HasSubstr("libnvrtc.so.12"));
  EXPECT_EQ(found.gpus.at(0).target, "sm_75");
  EXPECT_THAT(found.gpus[0].features, ElementsAre(Feature::f16_math, Feature::dp4a));
  EXPECT_THAT(found.gpus[0].cublas_problem, HasSubstr("install cuBLAS 13"));
}

}  // namespace
}  // namespace kiln::test
