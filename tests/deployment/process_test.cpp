#include <random>
#include <thread>

#include "deployment/machine.hpp"

namespace kiln::deployment {
namespace {

using testing::HasSubstr;

constexpr std::string_view source = R"(
#include "outer.cuh"
__global__ void scale(float* x) { x[threadIdx.x] *= factor + EXTRA; }
)";

class Process : public WithNvrtc {
 protected:
  Process() {
    write(host.disk / "src/scale.cu", source);
    write(host.disk / "src/outer.cuh", "#include \"deep/inner.cuh\"\n#ifndef EXTRA\n#define EXTRA 0\n#endif\n");
    write(host.disk / "src/deep/inner.cuh", "constexpr float factor = 2;\n");
  }

  static Arguments compile(const Arguments& more = {}, const std::string& target = "sm_86",
                           const std::string& file = "src/scale.cu") {
    Arguments arguments{"compile", file, "--target", target, "--json"};
    arguments.insert(arguments.end(), more.begin(), more.end());
    return arguments;
  }

  static std::string origin_in(const Finished& finished) {
    EXPECT_EQ(finished.status, 0) << finished.err;
    return finished.json().at("kernels").at(0).at("origin");
  }

  [[nodiscard]] std::string origin(const Arguments& arguments = compile()) const {
    return origin_in(host.run(arguments));
  }

  /// Two kernels, and still one warning.
  void expect_runs_from_memory(const char* cause) const {
    const Finished finished = host.run(compile({}, "sm_86,sm_90"));
    if (finished.status == Child::skipped) GTEST_SKIP() << "this system does not allow the test's set-up";
    EXPECT_EQ(origin_in(finished), "compiled");
    EXPECT_THAT(text::split(finished.err, '\n'), testing::ElementsAre(HasSubstr(cause)));
  }

  Machine host;
};

TEST_F(Process, SixteenCompileAColdKernelOnce) {
  std::vector<Running> processes;
  processes.reserve(16);
  for (int i = 0; i < 16; ++i) processes.push_back(host.start(compile({"-o", text::cat(i, ".cubin")})));
  int compiles = 0;
  for (Running& process : processes) {
    const Finished finished = process.wait();
    compiles += origin_in(finished) == "compiled" ? 1 : 0;
    EXPECT_EQ(finished.err, "");
  }
  EXPECT_EQ(compiles, 1);
  for (int i = 1; i < 16; ++i) EXPECT_TRUE(read(host.disk / text::cat(i, ".cubin")) == read(host.disk / "0.cubin"));
}

TEST_F(Process, MovedCacheAndSourcesHit) {
  EXPECT_EQ(origin(), "compiled");
  fs::rename(host.disk / "cache", host.disk / "moved cache");
  fs::rename(host.disk / "src", host.disk / "moved sources");
  host.variables["KILN_CACHE_DIR"] = host.disk / "moved cache";
  EXPECT_EQ(origin(compile({}, "8.6", "moved sources/scale.cu")), "cache");
}

TEST_F(Process, NestedHeaderOptionOrGpuThatChangesMisses) {
  EXPECT_EQ(origin(), "compiled");
  EXPECT_EQ(origin(), "cache");
  EXPECT_EQ(origin(compile({"-D", "EXTRA=1"})), "compiled");
  EXPECT_EQ(origin(compile({}, "sm_89")), "compiled");
  write(host.disk / "src/deep/inner.cuh", "constexpr float factor = 3;\n");
  EXPECT_EQ(origin(), "compiled");
}

TEST_F(Process, KillsAndCorruptionsNeverYieldAWrongCubin) {
  const auto began = std::chrono::steady_clock::now();
  ASSERT_EQ(origin(compile({"-o", "right.cubin"})), "compiled");
  const auto lifetime = std::chrono::steady_clock::now() - began;
  std::mt19937 random(6);
  for (int round = 0; round < 20; ++round) {
    for (const Path& file : files_in(host.disk / "cache")) {
      std::string bytes = read(file);
      if (bytes.empty() || random() % 4 == 0) continue;
      bytes[random() % bytes.size()] ^= 1;
      write(file, round % 2 == 0 ? bytes : bytes.substr(0, random() % bytes.size()));
    }
    Running victim = host.start(compile());
    std::this_thread::sleep_for(lifetime * static_cast<int>(random() % 100) / 100);
    victim.kill();
    const Finished next = host.run(compile({"-o", "got.cubin"}));
    ASSERT_EQ(next.status, 0) << next.err;
    ASSERT_THAT(next.err, testing::Not(HasSubstr("too long")));
    ASSERT_TRUE(read(host.disk / "got.cubin") == read(host.disk / "right.cubin")) << round;
  }
  EXPECT_EQ(host.report({"cache", "verify"}).at("checked"), 1);
}

TEST_F(Process, WithNoHomeRunsFromMemory) {
  for (const char* name : {"KILN_CACHE_DIR", "HOME", "XDG_CACHE_HOME"}) host.variables[name] = std::nullopt;
  expect_runs_from_memory("HOME is not set");
}

TEST_F(Process, OnAFullDiskRunsFromMemory) {
  fs::create_directory(host.disk / "cache");
  host.on_start = [&] {
    mount_small_disk(host.disk / "cache", 4);
    write(host.disk / "cache/filler", std::string(4096, 'x'));
  };
  expect_runs_from_memory("No space left");
}

TEST_F(Process, KeepsItsCacheWithinTheLimit) {
  host.variables["KILN_CACHE_MAX_SIZE"] = "12K";
  for (int i = 1; i <= 8; ++i) EXPECT_EQ(origin(compile({"-D", text::cat("EXTRA=", i)})), "compiled");
  EXPECT_LE(host.report({"cache", "stats"}).at("bytes"), 12 << 10);
  EXPECT_EQ(origin(compile({"-D", "EXTRA=8"})), "cache");
  EXPECT_EQ(origin(compile({"-D", "EXTRA=1"})), "compiled");
}

}  // namespace
}  // namespace kiln::deployment
