#include "jit/warm.hpp"

#include <future>
#include <thread>

#include "api/catalogue.hpp"
#include "jit/fixture.hpp"
#include "ops/matmul/plan.hpp"

namespace kiln::test {
namespace {

class Warming : public FakeMachine {
 protected:
  WarmResult warm(const char* targets, WarmRequest request) {
    const Runtime runtime = start();
    for (const Profile& profile : parse_targets(targets)) request.devices.push_back(runtime.target(profile));
    return Warmup(request).wait();
  }

  /// From here on the machine is a server with no compiler.
  void deploy() {
    install({});
    options.compile = false;
    options.record = "";
    warnings.clear();
  }

  static std::vector<std::vector<Candidate>> distinct_kernels(int count) {
    std::vector<std::vector<Candidate>> kernels;
    kernels.reserve(count);
    for (int i = 0; i < count; ++i)
      kernels.push_back({Candidate{.name = cat("k", i), .source = cat(kEmptyKernel, "//", i)}});
    return kernels;
  }
};

TEST_F(Warming, ATargetServesEveryCardOfItsArchitectureWithOrWithoutCublas) {
  const auto kernel = [](const char* name, std::vector<Feature> needs = {}) {
    return std::vector<Candidate>{{.source = cat(kEmptyKernel, "//", name), .needs = std::move(needs)}};
  };
  const jit::Ladder ladder{"matmul",
                           {{.name = "mma", .kernels = kernel("mma", {Feature::mma_k8})},
                            {.name = "cublas", .kernels = kernel("decode"), .uses_cublas = true},
                            {.name = "portable", .kernels = kernel("portable")},
                            {.name = "never needed", .kernels = kernel("spare")}}};
  EXPECT_EQ(
      jit::warm({.devices = {start().target("sm_75")}}, [&](const Profile&) { return std::vector{ladder}; }).compiled,
      3);

  deploy();
  plug_in({{"Tesla T4", 75, 64}, kGtx1660});
  const auto chosen = [&](int device) { return jit::Engine::of(start().device(device))->select(ladder).plan.name; };
  EXPECT_EQ(chosen(0), "mma");
  EXPECT_EQ(chosen(1), "portable");
  folders.push_back(Path(KILN_FAKES_DIR) / "cublas13");
  EXPECT_EQ(chosen(1), "cublas");
}

TEST_F(Warming, PassesOverAnOlderMajorThatLacksTheHeadersWhichAKernelIncludes) {
  install({"11.8", "13.0"});
  EXPECT_EQ(warm("sm_86", {.kernels = {{{.source = "#include <cuda_fp16.h>\n" + kEmptyKernel}}}}).lowest_driver, 580);
}

TEST_F(Warming, ListsWhatTheCacheDidNotKeep) {
  EXPECT_THAT(warm("sm_86", {.kernels = distinct_kernels(3)}).missing, IsEmpty());
  options.cache_max_bytes = 1;
  EXPECT_THAT(warm("sm_89", {.kernels = distinct_kernels(3), .jobs = 1}).missing,
              ElementsAre(HasSubstr("sm_89: k0"), HasSubstr("sm_89: k1")));
}

TEST_F(Warming, ARecordOfWeightsThatAreTooWideForF16AsksForTheirRungs) {
  const Device device = start().target("sm_90");
  const jit::Ladder ladder =
      ops::matmul_ladders(device.profile(), {Format::q4_k, 64, 256}, {.too_wide_for_f16 = true}).back();
  options.record = scratch / "record";
  const auto chosen = [](const Device& on, const jit::Ladder& among) {
    return jit::Engine::of(on)->explain(among).name;
  };
  options.compile = false;
  EXPECT_THAT(error_of(ErrorCode::not_cached, [&] { (void)jit::Engine::of(start().target("sm_90"))->select(ladder); }),
              HasSubstr("--replay"));
  const auto replayed = api::catalogue_of({.records = {scratch / "record"}})(device.profile());
  EXPECT_EQ(chosen(device, replayed.back()), chosen(device, ladder));
  EXPECT_THAT(chosen(device, ladder), Not(HasSubstr("wgmma")));
}

TEST_F(Warming, UsesTheOldestMajorThatBuildsTheBestRungAndReportsItsDriver) {
  install({"11.8", "12.8", "13.0"});
  const WarmRequest request{.kernels = {fast_then_plain({Feature::wgmma})}};
  EXPECT_EQ(warm("sm_86", request).lowest_driver, 450);
  EXPECT_EQ(warm("sm_90", request).lowest_driver, 525);
  EXPECT_EQ(warm("sm_120", request).lowest_driver, 525);
  EXPECT_EQ(warm("sm_121", request).lowest_driver, 580);
  EXPECT_THAT(warnings, IsEmpty());

  Profile with_driver = parse_targets("sm_80")[0];
  with_driver.driver_version = parse_driver_version("580");
  EXPECT_EQ(Warmup({.devices = {start().target(with_driver)}, .kernels = request.kernels}).wait().lowest_driver, 580);

  deploy();
  plug_in({kH100}, 12000);
  EXPECT_EQ(start().device(0).kernel(request.kernels[0]).plan().name, "fast");
}

TEST_F(Warming, TakesTheNewestCompilerForASourceThatTheOldestRefuses) {
  install({"11.8", "13.0"});
  const WarmRequest request{.kernels = {{{.source = kEmptyKernel, .options = {"-std=c++20"}}}}};
  const WarmResult result = warm("sm_86", request);
  EXPECT_EQ(result.lowest_driver, 580);
  EXPECT_THAT(result.missing, IsEmpty());
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("does not compile with NVRTC 11.8")));
  EXPECT_EQ(warm("sm_86", request).compiled, 0);
}

TEST_F(Warming, SkipsATargetThatCannotBeBuiltAndBuildsTheOthers) {
  const WarmResult result = warm("35,80", {.kernels = distinct_kernels(2)});
  EXPECT_EQ(result.compiled, 2);
  ASSERT_EQ(result.skipped.size(), 1);
  EXPECT_EQ(result.skipped[0].target, "sm_35");
  EXPECT_THAT(result.skipped[0].reason, HasSubstr("install NVRTC 11.8"));
}

TEST_F(Warming, CheckCompilesNothingAndWantsTheBestRung) {
  install({"11.8"});
  WarmRequest request{.kernels = {fast_then_plain({Feature::wgmma})}};
  EXPECT_EQ(warm("sm_90", request).compiled, 1);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("needs wgmma")));

  install({"13.0"});
  WarmRequest check = request;
  check.check = true;
  EXPECT_THAT(warm("sm_90", check).missing, ElementsAre(HasSubstr("sm_90: fast")));
  EXPECT_EQ(warm("sm_90", request).compiled, 1);
  deploy();
  const WarmResult result = warm("sm_90", check);
  EXPECT_THAT(result.missing, IsEmpty());
  EXPECT_EQ(result.cached, 1);
}

TEST_F(Warming, ReportsProgressAndCountsAKernelOnce) {
  auto kernels = distinct_kernels(4);
  EXPECT_EQ(warm("sm_80", {.kernels = {kernels[0]}}).compiled, 1);
  kernels.push_back(kernels[1]);
  std::vector<std::string> seen;
  const WarmResult result = warm("sm_80", {.kernels = kernels, .jobs = 3, .progress = [&](const WarmProgress& now) {
                                             seen.push_back(cat(now.done, '/', now.total));
                                           }});
  EXPECT_EQ(result.compiled, 3);
  EXPECT_EQ(result.cached, 1);
  EXPECT_THAT(seen, ElementsAre("1/4", "2/4", "3/4", "4/4"));
}

TEST_F(Warming, ACompileErrorIsThrownAfterTheRestIsBuilt) {
  auto kernels = distinct_kernels(3);
  kernels[0][0].source = "nonsense";
  error_of(ErrorCode::compile_failed, [&] { warm("sm_80", {.kernels = kernels, .jobs = 1}); });
  EXPECT_EQ(warm("sm_80", {.kernels = kernels, .check = true}).cached, 2);
}

TEST_F(Warming, AKernelThatIsNeededNowGoesFirst) {
  const auto kernels = distinct_kernels(4);
  std::promise<void> planned;
  std::promise<void> urgent_under_way;
  std::optional<Runtime> runtime;
  std::size_t compiles_meanwhile = 0;
  options.log = [&](LogLevel, std::string_view text) {
    if (!text.starts_with("compiled k3")) return;
    urgent_under_way.set_value();  // the warm-up is free to go on, but must not
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    compiles_meanwhile = compiles(*runtime);
  };
  runtime = start();
  const Device device = runtime->target("sm_80");
  Warmup warmup({.devices = {device}, .kernels = kernels, .jobs = 2, .progress = [&](const WarmProgress& now) {
                   if (now.done > 0) return;
                   planned.set_value();
                   urgent_under_way.get_future().wait();
                 }});
  planned.get_future().wait();
  EXPECT_FALSE(device.kernel(kernels[3]).from_cache());
  EXPECT_EQ(compiles_meanwhile, 1);
  EXPECT_EQ(warmup.wait().compiled, 3);
  EXPECT_EQ(compiles(*runtime), 4);
}

TEST_F(Warming, ItGoesOnBesideAKernelThatIsNeededNowIfItHasThreadsToSpare) {
  const auto kernels = distinct_kernels(2);
  std::promise<void> planned, urgent_under_way;
  std::optional<Runtime> runtime;
  std::size_t compiles_meanwhile = 0;
  options.log = [&](LogLevel, std::string_view text) {
    if (!text.starts_with("compiled k1")) return;
    urgent_under_way.set_value();
    for (int i = 0; i < 3000 && compiles(*runtime) < 2; ++i) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    compiles_meanwhile = compiles(*runtime);
  };
  runtime = start();
  const Device device = runtime->target("sm_80");
  Warmup warmup({.devices = {device}, .kernels = {kernels[0]}, .jobs = 3, .progress = [&](const WarmProgress& now) {
                   if (now.done > 0) return;
                   planned.set_value();
                   urgent_under_way.get_future().wait();
                 }});
  planned.get_future().wait();
  (void)device.kernel(kernels[1]);
  EXPECT_EQ(compiles_meanwhile, 2);
  EXPECT_EQ(warmup.wait().compiled, 1);
}

TEST_F(Warming, DestroyingItDropsWhatHasNotBegun) {
  const Runtime runtime = start();
  { const Warmup warmup({.devices = {runtime.target("sm_80")}, .kernels = distinct_kernels(500), .jobs = 1}); }
  EXPECT_LT(compiles(runtime), 500);
}

TEST_F(Warming, ARecordBuildsEveryCandidateForOtherGpusWithoutTheSources) {
  const auto write_sources = [&] {
    write(scratch / "src/kernel.cu",
          "#include \"a.h\"\n#include <kiln/pdl.cuh>\n#include <b.h>\n__global__ void run() { "
          "kiln::wait_for_previous_kernel(); }");
    write(scratch / "src/a.h", "#include <b.h>\n// caf\xE9, in Latin-1\n");
  };
  write_sources();
  const Candidate plain{.name = "plain",
                        .file = scratch / "src/kernel.cu",
                        .headers = {{"b.h", ""}},
                        .definitions = {{"A", "1"}},
                        .pdl = true};
  Candidate fast = plain;
  fast.name = "fast";
  fast.needs = {Feature::wgmma};
  const Path record = scratch / "record.jsonl";
  options.record = record;
  for (int run = 0; run < 2; ++run) EXPECT_EQ(start().target("sm_80").kernel({fast, plain}).plan().name, "plain");

  options.record = "";
  fs::remove_all(scratch / "src");
  write(record, "\xEF\xBB\xBF" + read(record) + "\r\n\r\n");
  const WarmResult result = warm("80,90,120", {.records = {record}});
  EXPECT_EQ(result.cached, 1);
  EXPECT_EQ(result.compiled, 2);

  deploy();
  write_sources();
  EXPECT_EQ(start().target("sm_90").kernel({fast, plain}).plan().name, "fast");
  EXPECT_EQ(start().target("sm_120").kernel({fast, plain}).plan().name, "plain");
}

#ifndef _WIN32
TEST_F(Warming, TwoFilesThatARecordCannotTellApartAreNotCountedAsWarm) {
  write(scratch / "real/deep/d.h", "#include \"../top.h\"\n");
  write(scratch / "real/top.h", "// one\n");
  write(scratch / "top.h", "// another\n");
  write(scratch / "kernel.cu", "#include <d.h>\n#include \"top.h\"\n__global__ void run() {}");
  std::filesystem::create_directory_symlink(scratch / "real/deep", scratch / "link");
  options.record = scratch / "record";
  (void)start().target("sm_86").kernel(Candidate{.file = scratch / "kernel.cu", .include_dirs = {scratch / "link"}});
  options.record = "";
  EXPECT_THAT(warnings, testing::Contains(HasSubstr("passes through a link")));
  EXPECT_THAT(warm("sm_86", {.records = {scratch / "record"}}).skipped, Not(IsEmpty()));
}
#endif

TEST_F(Warming, ABuiltInIsRecordedAsItsProblemAndThenMissesNothingOnAnotherGpu) {
  const WeightsShape shape{Format::q8_0, 4096, 4096};
  options.record = scratch / "record";
  const Device hopper = start().target("sm_90");
  (void)jit::Engine::of(hopper)->select(ops::matmul_ladders(hopper.profile(), shape).at(0));
  EXPECT_THAT(read(scratch / "record"), AllOf(HasSubstr("\"matmul\""), Not(HasSubstr("#include"))));
  options.record = "";
  EXPECT_GT(warm("sm_75", {.records = {scratch / "record"}}).compiled, 0);

  plug_in({{"Tesla T4", 75, 64}, kGtx1660});
  const Runtime with_compiler = start();
  deploy();
  const Runtime server = start();
  for (const int gpu : {0, 1}) {
    for (const std::int64_t tokens : {1, 2, 8, 9, 17, 33, 64, 100, 129, 512, 4097}) {
      const MatmulProblem problem{shape, tokens};
      EXPECT_EQ(explain(server.device(gpu), problem).name, explain(with_compiler.device(gpu), problem).name);
    }
  }
}

TEST_F(Warming, EveryGeneralLadderCanBeRecordedAndReplayed) {
  const Profile profile = parse_targets("sm_90")[0];
  const auto general = api::catalogue_of({})(profile);
  jit::Log log(LogLevel::warn, options.log);
  const Runtime runtime = start();
  jit::Recorder recorder(scratch / "record", jit::Shared::of(runtime).compilers, log);
  for (const jit::Ladder& ladder : general) recorder.add(ladder);
  EXPECT_THAT(jit::read_record(scratch / "record").ladders, IsEmpty());

  std::set<std::string> replayed;
  for (const jit::Ladder& ladder : api::catalogue_of({.records = {scratch / "record"}})(profile))
    replayed.insert(ladder.subject);
  for (const jit::Ladder& ladder : general) EXPECT_TRUE(replayed.contains(ladder.subject)) << ladder.subject;
}

TEST_F(Warming, AMissWithCompilingOffIsRecordedSoThatReplayCuresIt) {
  const auto kernels = distinct_kernels(1);
  options.record = scratch / "record";
  options.compile = false;
  error_of(ErrorCode::not_cached, [&] { (void)start().target("sm_80").kernel(kernels[0]); });
  options.compile = true;
  EXPECT_EQ(warm("sm_80", {.records = {scratch / "record"}}).compiled, 1);
  deploy();
  EXPECT_TRUE(start().target("sm_80").kernel(kernels[0]).from_cache());
}

TEST_F(Warming, ABadRecordIsRefusedWithItsLine) {
  for (const std::string& line : {std::string("{\"kiln_record\": 1"), std::string("[]"),
                                  std::string("{\"kiln_record\": 3}"), std::string(100000, '[')}) {
    write(scratch / "record", "\n\n" + line);
    EXPECT_THAT(error_of(ErrorCode::bad_file, [&] { warm("sm_80", {.records = {scratch / "record"}}); }),
                HasSubstr("line 3"));
  }
  write(scratch / "record", "\n");
  EXPECT_THAT(error_of(ErrorCode::bad_file, [&] { warm("sm_80", {.records = {scratch / "record"}, .check = true}); }),
              HasSubstr("no request"));
}

TEST_F(Warming, ALineThatWasCutShortIsReportedAndSparesTheOthers) {
  const auto kernels = distinct_kernels(3);
  options.record = scratch / "record";
  for (const auto& kernel : kernels) {
    (void)start().target("sm_80").kernel(kernel);
    if (&kernel == &kernels[1]) fs::resize_file(scratch / "record", fs::file_size(scratch / "record") - 50);
  }
  const WarmResult result = warm("sm_86", {.records = {scratch / "record"}});
  EXPECT_EQ(result.compiled, 2);
  ASSERT_EQ(result.skipped.size(), 1);
  EXPECT_THAT(result.skipped[0].reason, AllOf(HasSubstr("line 2"), HasSubstr("cut short")));
}

#ifndef _WIN32
TEST_F(Warming, TextThatIsNotUtf8ReplaysToTheSameKey) {
  const Candidate latin1{.source = "#include \"caf\xe9.h\"\n" + kEmptyKernel,
                         .headers = {{"caf\xe9.h", "// \xe9"}},
                         .definitions = {{"A", "\"\xe9\""}},
                         .options = {"-DB=\"\xe9\""}};
  options.record = scratch / "record";
  options.compile = false;
  error_of(ErrorCode::not_cached, [&] { (void)start().target("sm_80").kernel(latin1); });
  options.compile = true;
  EXPECT_EQ(warm("sm_80", {.records = {scratch / "record"}}).compiled, 1);
  EXPECT_TRUE(start().target("sm_80").kernel(latin1).from_cache());
}
#endif

// The first release wrote numbers in place of the names of files.
TEST_F(Warming, ARecordOfTheFirstReleaseWarmsTheSameFilesToday) {
  write(
      scratch / "record",
      R"({"builtin":false,"kiln_record":1,"rungs":[{"cublas":false,"kernels":[{"definitions":{},"entry":"","headers":)"
      R"({"kiln-source-1":"#define V 1\n"},"name":"","needs":[],"options":[],"pdl":false,"shared_bytes":0,"source":)"
      R"("#include \"kiln-source-1\"\n__global__ void run() {}\n","threads":0}],"name":"k.cu","precision":"f16"}],"subject":"k.cu"})");
  EXPECT_EQ(warm("sm_80", {.records = {scratch / "record"}}).compiled, 1);
  write(scratch / "k.cu", "#include \"v.h\"\n__global__ void run() {}\n");
  write(scratch / "v.h", "#define V 1\n");
  EXPECT_TRUE(start().target("sm_80").kernel({.file = scratch / "k.cu"}).from_cache());
}

TEST_F(Warming, ARecordThatCannotBeWrittenCostsOneWarning) {
  options.record = scratch.path();
  const Device device = start().target("sm_80");
  for (const auto& kernel : distinct_kernels(2)) (void)device.kernel(kernel);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("KILN_RECORD")));
}

}  // namespace
}  // namespace kiln::test
