// What a library needs beyond one kernel and one launch, against the fake driver.
#include "jit/fixture.hpp"
#include "kiln/instance.hpp"

struct dim3 {
  unsigned x, y, z;
};

namespace shapes {
enum class Layout { rows, columns };
template <class T>
struct Box {};
}  // namespace shapes

namespace kiln::test {
namespace {

using Modules = FakeMachine;

const std::string kSeveral = R"(
  __constant__ float table[3];
  namespace ns { __device__ long long count; __global__ void nested(int) { ++count; } }
  extern "C" __global__ void plain(float* p) { *p = table[1]; }
  template <class T> __global__ void fill(T value) { ns::count = value; })";

std::string text_of(const Kernel& kernel) {
  return {reinterpret_cast<const char*>(kernel.code().data()), kernel.code().size()};
}

TEST_F(Modules, SeveralEntriesAreOneCompileAndOneLoad) {
  const auto& machine = plug_in({kH100});
  for (const char* entries : {"fill<char>; fill<double>;plain", "fill<char>;plain; fill<double>;"}) {
    const Runtime runtime = start();
    const Kernel first = runtime.device(0).kernel({.source = kSeveral, .entry = entries});
    EXPECT_EQ(compiles(runtime), machine.launches.empty() ? 1 : 0);
    first.launch({}, 'c');
    first.sibling("fill< double >").launch({}, 1.0);
    EXPECT_EQ(machine.modules, 1);
    EXPECT_NE(first.function(), first.sibling("plain").function());
    error_of(ErrorCode::invalid_argument, [&] { first.sibling("fill<double>").launch({}, 'c'); });
    EXPECT_THAT(error_of(ErrorCode::invalid_argument, [&] { (void)first.sibling("fill<int>"); }),
                AllOf(HasSubstr("fill<int>"), HasSubstr("fill<double>")));
  }
}

TEST_F(Modules, AWholeSourceGivesEachKernelByNameAndWarmsEachAsAnEntry) {
  plug_in({kH100});
  const Kernel all = start().device(0).kernel({.source = kSeveral});
  all.sibling("ns::nested").launch({}, 1);
  EXPECT_THAT(error_of(ErrorCode::invalid_argument, [&] { all.launch({}); }), HasSubstr("entry"));
  (void)start().device(0).kernel({.source = kSeveral, .entry = "fill<int>; fill<char>"});

  options.compile = false;
  const Device device = start().device(0);
  device.kernel({.source = kSeveral, .entry = "plain"}).launch({}, nullptr);
  device.kernel({.source = kSeveral, .entry = "ns::nested"}).launch({}, 1);
  device.kernel({.source = kSeveral, .entry = "fill<char>"}).launch({}, 'c');
  error_of(ErrorCode::not_cached, [&] { (void)device.kernel({.source = kSeveral, .entry = "fill<float>"}); });
}

TEST_F(Modules, BlanksInAnEntryMakeNoOtherKernel) {
  const std::string source = "template <class T, char C> __global__ void run() {}";
  const auto get = [&](const char* entry) {
    return start().target("sm_80").kernel({.source = source, .entry = entry});
  };
  EXPECT_FALSE(get("run<unsigned int*,4>").from_cache());
  EXPECT_TRUE(get("run<unsigned int*, 4>").from_cache());
  EXPECT_TRUE(get("run< unsigned  int * , 4 >").sibling("run<unsigned int*,4>").from_cache());
  EXPECT_FALSE(get("run<int, ' '>").from_cache());
  EXPECT_FALSE(get("run<int, '\t'>").from_cache());
}

TEST_F(Modules, AKernelIsStillFoundUnderItsEntryAsItWasTyped) {
  const Candidate candidate{.source = "template <class T, int N> __global__ void run() {}", .entry = "run<int,4>"};
  const jit::Request request(candidate, false, 80, true);
  const Runtime first = start();
  (void)first.target("sm_80").kernel(candidate);
  const auto found = jit::Shared::of(first).store.find(request.key, [](const auto& /*attributes*/) { return 0; });

  options.cache_dir = scratch / "released";
  options.compile = false;
  const Runtime second = start();
  jit::Shared::of(second).store.put(request.key_as_typed().value(), found.value().entry);
  EXPECT_TRUE(second.target("sm_80").kernel(candidate).from_cache());
}

TEST_F(Modules, SiblingsShareTheirGlobals) {
  plug_in({kH100});
  const Kernel all = start().device(0).kernel({.source = kSeveral});
  EXPECT_EQ(all.global("table").bytes, 12);
  EXPECT_EQ(all.global("::ns::count").bytes, 8);
  EXPECT_EQ(all.sibling("plain").global("table").address, all.sibling("ns::nested").global("table").address);
  EXPECT_THAT(error_of(ErrorCode::invalid_argument, [&] { (void)all.global("absent"); }), HasSubstr("absent"));
  error_of(ErrorCode::no_device, [&] { (void)start().target("sm_90").kernel({.source = kSeveral}).global("table"); });
}

TEST_F(Modules, ResourcesAreThoseThatTheAssemblerReports) {
  const Candidate candidate{.source = R"(
    __global__ void run(float* p, int i) {
      __shared__ float shared[1000];
      float local[100];
      for (int j = 0; j < 100; ++j) local[j * i % 100] = p[j];
      shared[threadIdx.x] = local[i];
      __syncthreads();
      *p = shared[i];
    })",
                            .options = {"--ptxas-options=-v"}};
  for (const auto& [version, target] :
       {std::pair{"11.8", "35"}, {"11.8", "90"}, {"12.8", "90"}, {"13.0", "86"}, {"13.0", "90"}, {"13.4", "120"}}) {
    install({version});
    options.cache_dir = scratch / version;
    const Resources resources = start().target(target).kernel(candidate).resources();
    EXPECT_EQ(resources.static_shared_bytes, 4000) << version << ' ' << target;
    EXPECT_THAT(warnings.back(), AllOf(HasSubstr(cat("Used ", resources.registers, " registers")),
                                       HasSubstr(cat(' ', resources.local_bytes, " bytes stack frame"))));
    EXPECT_GE(resources.local_bytes, 400);
  }
}

TEST_F(Modules, StaticSharedMemoryCountsForANamedTargetToo) {
  Candidate candidate{
      .source = "__global__ void run(int* p) { __shared__ int s[10000]; s[*p] = 1; __syncthreads(); *p = s[p[1]]; }",
      .shared_bytes = (99 << 10) - 40000};
  (void)start().target("sm_86").kernel(candidate);
  ++candidate.shared_bytes;
  for (const bool check : {false, true}) {
    const WarmResult result =
        Warmup({.devices = {start().target("sm_86")}, .kernels = {{candidate}}, .check = check}).wait();
    EXPECT_EQ(result.skipped.size(), 1);
  }
  EXPECT_THAT(error_of(ErrorCode::refused, [&] { (void)start().target("sm_86").kernel(candidate); }),
              HasSubstr("40000 bytes of static"));
}

TEST_F(Modules, ALaunchMayBeCooperativeAndHaveClustersInThreeDimensions) {
  const auto& machine = plug_in({kH100, kRtx3090});
  const Runtime runtime = start();
  const Kernel kernel = runtime.device(0).kernel({.source = kEmptyKernel});
  kernel.launch_grouped({.grid = dim3{2, 4, 2}}, {.cluster = {1, 2, 2}});
  EXPECT_THAT(machine.launches.back().cluster_sides, ElementsAre(1, 2, 2));
  EXPECT_EQ(machine.launches.back().blocks, 16);
  EXPECT_FALSE(machine.launches.back().cooperative);
  for (const unsigned cluster : {1, 2}) {
    kernel.launch_grouped({.grid = 2, .cluster = cluster}, {.cooperative = true});
    EXPECT_TRUE(machine.launches.back().cooperative);
    EXPECT_EQ(machine.launches.back().cluster, cluster);
  }
  EXPECT_THAT(
      error_of(ErrorCode::launch_failed, [&] { kernel.launch_grouped({.grid = 1 << 20}, {.cooperative = true}); }),
      HasSubstr("occupancy()"));
  const Kernel older = runtime.device(1).kernel({.source = kEmptyKernel});
  EXPECT_THAT(error_of(ErrorCode::invalid_argument,
                       [&] {
                         older.launch_grouped({}, {.cluster = {1, 1, 2}});
                       }),
              HasSubstr("no clusters"));
}

TEST_F(Modules, AnInstanceIsSpelledFromTypesAndValues) {
  EXPECT_EQ(instance("sum", type<float>, -4, true), "sum<float, -4, true>");
  EXPECT_EQ(instance("sum", type<std::int64_t>, type<std::uint64_t>), "sum<long long, unsigned long long>");
  const std::string entry =
      instance("run", type<const shapes::Box<unsigned long>*>, shapes::Layout::columns, ~std::uint64_t{0});
  EXPECT_NO_THROW((void)start().target("sm_80").kernel({.source = R"(
    #include <type_traits>
    namespace shapes { enum class Layout { rows, columns }; template <class T> struct Box {}; }
    template <class T, shapes::Layout L, unsigned long long N> __global__ void run() {
      static_assert(std::is_same_v<T, const shapes::Box<unsigned long>*> && L == shapes::Layout::columns && N == ~0ULL);
    })",
                                                        .entry = entry}));
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Modules, PtxIsPortableUnlessTheCandidateNeedsMoreAndNeverTakesACubinsPlace) {
  const Device hopper = start().target("sm_90");
  EXPECT_THAT(text_of(hopper.ptx({.source = kEmptyKernel})), HasSubstr(".target sm_90\n"));
  EXPECT_THAT(text_of(hopper.ptx({.source = kEmptyKernel, .needs = {Feature::wgmma}})), HasSubstr(".target sm_90a\n"));
  EXPECT_EQ(hopper.kernel({.source = kEmptyKernel}).plan().target, "sm_90a");
  EXPECT_EQ(hopper.ptx({.source = kEmptyKernel}).plan().target, "compute_90");
  EXPECT_TRUE(start().target("sm_90").ptx({.source = kEmptyKernel, .needs = {Feature::wgmma}}).from_cache());
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Modules, PtxIsNeverNewerThanTheDriver) {
  Profile profile = parse_targets("sm_80")[0];
  profile.driver_version = 12000;
  const auto ptx = [&] { return start().target(profile).ptx({.source = kEmptyKernel}); };
  install({"12.8"});
  EXPECT_THAT(error_of(ErrorCode::no_compiler, ptx), HasSubstr("an NVRTC no newer than 12.0"));
  install({"11.8", "12.8"});
  EXPECT_EQ(ptx().compiler(), "11.8");
  options.compile = false;
  EXPECT_TRUE(ptx().from_cache());
}

TEST_F(Modules, PrecompiledHeadersAreLeftOutWhereTheCompilerHasNone) {
  install({"11.8"});
  const Candidate candidate{.source = kEmptyKernel, .options = {"--pch", "--pch-messages=false"}};
  EXPECT_EQ(start().target("sm_80").kernel(candidate).compiler(), "11.8");
  EXPECT_THAT(notes, testing::Contains(HasSubstr("no precompiled headers")));
}

TEST_F(Modules, WithNoCompilerTheCodeOfAnOlderGpuServesAsInAFatBinary) {
  const Candidate candidate{.source = kEmptyKernel};
  for (const char* target : {"sm_80", "sm_86", "sm_90"}) (void)start().target(target).kernel(candidate);
  (void)start().target("sm_80").ptx(candidate);
  const auto& machine = plug_in({{"L4", 89, 99}, kRtx5090, kGtx1660});
  install({});
  const Runtime runtime = start();
  for (const auto& [index, code] : {std::pair{0, "sm_86"}, {1, "compute_80"}}) {
    runtime.device(index).kernel(candidate).launch({});
    EXPECT_EQ(machine.launches.back().target, code);
    EXPECT_THAT(warnings.back(), AllOf(HasSubstr(code), HasSubstr("install NVRTC")));
  }
  error_of(ErrorCode::no_compiler, [&] { (void)runtime.device(2).kernel(candidate); });
  EXPECT_EQ(Warmup({.devices = {runtime.device(0)}, .kernels = {{candidate}}, .check = true}).wait().missing.size(), 1);

  install({"13.0"});
  EXPECT_EQ(start().device(0).kernel(candidate).plan().target, "sm_89");
}

TEST_F(Modules, EntriesInMemoryAreACache) {
  for (const char* target : {"sm_80", "sm_90"}) (void)start().target(target).kernel({.source = kEmptyKernel});
  std::string entries;
  for (const Path& file : files_in(scratch / "cache/v1/entries")) entries += read(file);
  options.cache_dir = scratch / "empty";
  options.compile = false;
  const Runtime runtime = start();
  runtime.add_cache(std::as_bytes(std::span(entries)));
  for (const char* target : {"sm_80", "sm_90"})
    EXPECT_TRUE(runtime.target(target).kernel({.source = kEmptyKernel}).from_cache());
  entries.pop_back();
  EXPECT_THAT(error_of(ErrorCode::bad_file, [&] { runtime.add_cache(std::as_bytes(std::span(entries))); }),
              HasSubstr("damaged"));
}

TEST_F(Modules, ASourceMayVouchForItsOwnPdl) {
  const auto& machine = plug_in({kH100});
  const Device device = start().device(0);
  Candidate candidate{.source = R"(
    __global__ void waits(float* y, const float* __restrict__ x) { asm volatile("griddepcontrol.wait;" ::: "memory"); *y = *x; }
    __global__ void never_waits() {})"};
  for (const bool pdl : {false, true}) {
    candidate.pdl = pdl;
    candidate.definitions = {{"KILN_OWN_PDL", "0"}};
    EXPECT_THAT(error_of(ErrorCode::compile_failed, [&] { (void)device.kernel(candidate); }),
                HasSubstr("KILN_OWN_PDL=1"));
    candidate.definitions = {{"KILN_OWN_PDL", "1"}};
    const Kernel both = device.kernel(candidate);
    both.sibling("waits").launch({}, nullptr, nullptr);
    EXPECT_EQ(machine.launches.back().pdl, pdl);
    both.sibling("never_waits").launch({});
    EXPECT_FALSE(machine.launches.back().pdl);
  }
}

class Fastest : public FakeMachine {
 protected:
  /// The fake GPU takes a microsecond for each block.
  std::size_t choose(const std::vector<unsigned>& microseconds, const char* problem, Stream stream = nullptr) {
    const auto launch = [&](const Kernel& kernel) { kernel.launch({.grid = microseconds.at(kernel.plan().index)}); };
    return start().device(0).fastest(candidates, problem, stream, launch).plan().index;
  }

  std::vector<Candidate> candidates{{.source = kEmptyKernel, .needs = {Feature::wgmma}},
                                    {.source = kEmptyKernel, .definitions = {{"TILE", "1"}}},
                                    {.source = kEmptyKernel, .definitions = {{"TILE", "2"}}}};
};

TEST_F(Fastest, WinsOnlyClearlyAndIsRememberedForItsProblemAndCandidates) {
  plug_in({kRtx3090}).times_blocks = true;
  EXPECT_EQ(choose({1, 100, 99}, "close"), 1);
  EXPECT_EQ(choose({1, 100, 50}, "clear"), 2);
  EXPECT_EQ(choose({}, "clear"), 2);
  candidates[1].definitions["TILE"] = "3";
  EXPECT_EQ(choose({1, 10, 50}, "clear"), 1);
}

TEST_F(Fastest, IsNotTimedUnderCaptureOrWithoutCompilingAndSaysSo) {
  auto& machine = plug_in({kRtx3090});
  machine.times_blocks = true;
  machine.captured_stream = reinterpret_cast<Stream>(&machine);
  EXPECT_EQ(choose({}, "a", machine.captured_stream), 1);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("being captured")));
  EXPECT_EQ(choose({1, 100, 50}, "a"), 2);
  options.compile = false;
  EXPECT_EQ(choose({}, "a"), 2);
  EXPECT_EQ(choose({}, "b"), 1);
  EXPECT_THAT(warnings.back(), HasSubstr("KILN_COMPILE is never"));
}

TEST_F(Fastest, ARecordWarmsEveryContender) {
  plug_in({kRtx3090}).times_blocks = true;
  options.record = scratch / "record";
  choose({1, 100, 50}, "a");
  options.record = "";
  const WarmResult result = Warmup({.devices = {start().target("sm_80")}, .records = {scratch / "record"}}).wait();
  EXPECT_EQ(result.compiled, 2);
  EXPECT_THAT(result.skipped, IsEmpty());
}

}  // namespace
}  // namespace kiln::test
