#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "fake_driver/machine.hpp"
#include "jit/engine.hpp"
#include "jit/shared.hpp"
#include "kiln/kiln.hpp"
#include "platform/scratch.hpp"
#include "platform/text.hpp"

namespace kiln::test {

using platform::Path;
using namespace platform::test;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using text::cat;

inline const std::string kEmptyKernel = "__global__ void run() {}";

inline Path toolkit(std::string_view version) { return Path(KILN_TOOLKITS_DIR) / version; }

/// Where that toolkit has its libraries.
inline Path libraries_of(const Path& toolkit) {
  if (!platform::is_windows) return toolkit / "lib";
  return exists(toolkit / "bin/x86_64") ? toolkit / "bin/x86_64" : toolkit / "bin";
}

/// The message of the Error, which must have this code.
inline std::string error_of(ErrorCode code, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return {};
}

/// Lays out a toolkit with this version of NVRTC and no headers to speak of.
inline void make_toolkit(const Path& root, std::string_view version) {
  write(root / "include/cuda_fp16.h", "");
  fs::create_directories(libraries_of(root));
  for (const Path& file : files_in(libraries_of(toolkit(version)))) {
    const std::string name = file.filename().string();
    if (name.find("nvrtc") == std::string::npos || name.find(".alt.") != std::string::npos) continue;
    std::error_code across_disks;
    fs::create_hard_link(file, libraries_of(root) / name, across_disks);
    if (across_disks) fs::copy_file(file, libraries_of(root) / name);
  }
}

inline std::size_t compiles(const Runtime& runtime) { return jit::Shared::of(runtime).builder.compiles(); }

/// A machine of the test's making: an empty cache, the compilers that it installs, and a fake driver or none.
class FakeMachine : public ::testing::Test {
 protected:
  void SetUp() override {
    for (const char* version : {"11.8", "12.8", "13.0", "13.4"}) {
      if (!exists(toolkit(version))) GTEST_SKIP() << toolkit(version) << " is missing; ./test installs it";
    }
  }

  void install(const std::vector<std::string>& versions) {
    folders.clear();
    for (const std::string& version : versions) folders.push_back(libraries_of(toolkit(version)));
  }

  /// Each test has a copy of the driver's file, and so a driver of its own.
  fake::Machine& plug_in(const std::vector<fake::Gpu>& gpus, int driver_version = 13000) {
    driver_file = scratch / cat(++drivers_, cuda::driver_file);
    fs::copy_file(Path(KILN_FAKES_DIR) / (driver_version < 12000 ? "driver470" : "driver") / cuda::driver_file,
                  driver_file);
    fake::Machine& machine = *platform::Library(driver_file).function<fake::Machine*()>("fake_machine")();
    machine.gpus = gpus;
    machine.version = driver_version;
    return machine;
  }

  /// As a new process would have it.
  Runtime start() { return jit::Shared::runtime(options, {driver_file, folders}); }

  Scratch scratch;
  Path driver_file = scratch / "no-driver.so";
  std::vector<Path> folders{libraries_of(toolkit("13.0"))};
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
  Options options{
      .cache_dir = scratch / "cache",
      .cache_readonly = std::vector<Path>{},
      .cache_remote = "",
      .nvrtc = "",
      .compile = true,
      .precision = Precision::int8,
      .record = "",
      .target = "",
      .pdl = true,
      .log_level = LogLevel::info,
      .log = [this](LogLevel level,
                    std::string_view text) { (level == LogLevel::warn ? warnings : notes).emplace_back(text); },
  };

 private:
  int drivers_ = 0;
};

inline const fake::Gpu kK40{"Tesla K40", 35, 48};
inline const fake::Gpu kGtx1080{"NVIDIA GeForce GTX 1080", 61, 48};
inline const fake::Gpu kGtx1660{"NVIDIA GeForce GTX 1660 SUPER", 75, 64};
inline const fake::Gpu kRtx3090{"NVIDIA GeForce RTX 3090", 86, 99};
inline const fake::Gpu kH100{"NVIDIA H100", 90, 227};
inline const fake::Gpu kRtx5090{"NVIDIA GeForce RTX 5090", 120, 99};

/// An empty kernel that declares these needs, then one that declares none.
inline std::vector<Candidate> fast_then_plain(std::vector<Feature> needs, int shared_bytes = 0) {
  return {{.name = "fast", .source = kEmptyKernel, .needs = std::move(needs), .shared_bytes = shared_bytes},
          {.name = "plain", .source = kEmptyKernel}};
}

}  // namespace kiln::test
