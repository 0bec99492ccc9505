// Kernels and the cache, with real threads, processes and files.
#include <future>
#include <thread>

#include "jit/fixture.hpp"
#include "platform/child.hpp"

namespace kiln::test {
namespace {

using KernelCache = FakeMachine;
const Candidate kPlain{.source = kEmptyKernel};

void in_threads(int count, const std::function<void(int)>& body) {
  // Not std::latch, which can miss its wake-up in GCC 12's library for Windows.
  std::promise<void> all_started;
  const std::shared_future<void> together = all_started.get_future().share();
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&body, together, i] {
      together.wait();
      body(i);
    });
  }
  all_started.set_value();
}

TEST_F(KernelCache, ThirtyTwoThreadsCompileEachKernelOnce) {
  const Runtime runtime = start();
  in_threads(32, [&](int) { (void)runtime.target("sm_80").kernel(kPlain); });
  EXPECT_EQ(compiles(runtime), 1);
  in_threads(32, [&](int i) { (void)runtime.target("sm_80").kernel({.source = cat(kEmptyKernel, "//", i)}); });
  EXPECT_EQ(compiles(runtime), 33);
}

TEST_F(KernelCache, DifferentKernelsCompileAtTheSameTime) {
  // A compile ends with a message. The first waits in it until NVRTC has been started for the second.
  std::optional<Runtime> runtime;
  std::atomic<bool> overlapped = false;
  std::once_flag first;
  options.log = [&](LogLevel, std::string_view) {
    std::call_once(first, [&] {
      for (int i = 0; i < 6000 && compiles(*runtime) < 2; ++i)
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      overlapped = compiles(*runtime) == 2;
    });
  };
  runtime = start();
  in_threads(2, [&](int i) { (void)runtime->target("sm_80").kernel({.source = cat(kEmptyKernel, "//", i)}); });
  EXPECT_TRUE(overlapped);
}

#ifndef _WIN32
TEST_F(KernelCache, SixteenProcessesCompileOneKernelOnce) {
  const Signal go;
  std::vector<Child> children;
  children.reserve(16);
  for (int i = 0; i < 16; ++i) {
    children.emplace_back([&] {
      go.await();
      const Runtime runtime = start();
      (void)runtime.target("sm_80").kernel(kPlain);
      platform::append_lines(scratch / "compiles", std::string(compiles(runtime), 'x'));
    });
  }
  go.raise(16);
  for (Child& child : children) EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(read(scratch / "compiles"), "x");
}

TEST_F(KernelCache, TwoProcessesMakeTheSameCubinOfATemplate) {
  const Candidate candidate{.source =
                                "static __device__ int table[4] = {1, 2, 3, 4};"
                                "template <class T> __global__ void run(T* p) { *p = table[*p]++; }",
                            .entry = "run<int>"};
  for (const char* name : {"first", "second"}) {
    in_child([&] {
      options.cache_dir = scratch / name;
      const Kernel kernel = start().target("sm_80").kernel(candidate);
      write(scratch / name / "cubin", {reinterpret_cast<const char*>(kernel.code().data()), kernel.code().size()});
    });
  }
  EXPECT_TRUE(read(scratch / "first/cubin") == read(scratch / "second/cubin"));
}

TEST_F(KernelCache, ABuilderKilledWithTheLockHeldHoldsNobodyUp) {
  const Signal compiled;
  Child builder([&] {
    options.log = [&](LogLevel, std::string_view) {
      compiled.raise();
      ::pause();
    };
    (void)start().target("sm_80").kernel(kPlain);
  });
  compiled.await();
  builder.kill();
  EXPECT_FALSE(start().target("sm_80").kernel(kPlain).from_cache());
  EXPECT_THAT(warnings, IsEmpty());
}
#endif

TEST_F(KernelCache, DamagedFilesAreRebuiltToTheSameCode) {
  const Kernel original = start().target("sm_80").kernel(kPlain);
  for (const bool cut_short : {true, false}) {
    for (const Path& file : files_in(scratch / "cache")) {
      std::string bytes = read(file);
      if (bytes.empty()) continue;
      bytes[bytes.size() / 2] ^= 1;
      write(file, cut_short ? bytes.substr(0, bytes.size() / 2) : bytes);
    }
    const Kernel rebuilt = start().target("sm_80").kernel(kPlain);
    EXPECT_FALSE(rebuilt.from_cache());
    EXPECT_TRUE(std::ranges::equal(rebuilt.code(), original.code()));
    EXPECT_TRUE(start().target("sm_80").kernel(kPlain).from_cache());
  }
}

TEST_F(KernelCache, AnUnusableFolderCostsOneWarningAndNoSecondCompile) {
  write(scratch / "file", "");
  options.cache_dir = scratch / "file/cache";
  const Runtime runtime = start();
  in_threads(8, [&](int) { (void)runtime.target("sm_80").kernel(kPlain); });
  EXPECT_EQ(compiles(runtime), 1);
  EXPECT_EQ(warnings.size(), 1);
}

TEST_F(KernelCache, ARunningProgramKeepsItsKernelsWhenTheCacheIsCleared) {
  const Runtime runtime = start();
  (void)runtime.target("sm_80").kernel(kPlain);
  fs::remove_all(scratch / "cache");
  EXPECT_TRUE(runtime.target("sm_80").kernel(kPlain).from_cache());
}

TEST_F(KernelCache, WithCompilingOffAMissStepsDownToACachedRungWithAWarning) {
  const auto candidates = fast_then_plain({Feature::dp4a});
  (void)start().target("sm_86").kernel(candidates[1]);
  options.compile = false;
  const Runtime runtime = start();
  EXPECT_EQ(runtime.target("sm_86").kernel(candidates).plan().name, "plain");
  EXPECT_EQ(compiles(runtime), 0);
  EXPECT_THAT(warnings, ElementsAre(AllOf(HasSubstr("KILN_COMPILE"), HasSubstr("kiln warm --target sm_86"))));
}

TEST_F(KernelCache, WithCompilingOffAMissNamesTheCommandThatCuresIt) {
  plug_in({kRtx3090}, 12040);
  options.compile = false;
  options.smpbo = 28672;
  const jit::Ladder builtin{"a built-in", {{.name = "only", .kernels = {kPlain}}}};
  EXPECT_THAT(error_of(ErrorCode::not_cached, [&] { (void)jit::Engine::of(start().device(0))->select(builtin); }),
              HasSubstr("`kiln warm --target sm_86 --smpbo 28672 --driver 12.4`"));
  EXPECT_THAT(error_of(ErrorCode::not_cached, [&] { (void)start().device(0).kernel(kPlain); }),
              AllOf(HasSubstr("KILN_RECORD"), HasSubstr("--replay")));
}

}  // namespace
}  // namespace kiln::test
