#pragma once

#include <gmock/gmock.h>

#include <map>
#include <memory>
#include <nlohmann/json.hpp>

#include "platform/child.hpp"
#include "platform/scratch.hpp"

namespace kiln::deployment {

using namespace platform::test;
using Arguments = std::vector<std::string>;
using platform::Path;

struct Finished {
  int status;
  std::string out;
  std::string err;

  [[nodiscard]] nlohmann::json json() const { return nlohmann::json::parse(out); }
};

/// A process that is under way.
class Running {
 public:
  Running(const Path& program, Arguments arguments, const std::function<void()>& prepare)
      : child_([&] { become(program, arguments, prepare); }) {}

  Finished wait() { return finished(child_.wait()); }
  Finished kill() { return finished(child_.kill()); }

 private:
  void become(const Path& program, Arguments& arguments, const std::function<void()>& prepare) const {
    ASSERT_TRUE(std::freopen((*output_ / "out").c_str(), "w", stdout));
    ASSERT_TRUE(std::freopen((*output_ / "err").c_str(), "w", stderr));
    prepare();
    arguments.insert(arguments.begin(), program);
    std::vector<char*> pointers;
    pointers.reserve(arguments.size() + 1);
    for (std::string& argument : arguments) pointers.push_back(argument.data());
    pointers.push_back(nullptr);
    ::execv(pointers[0], pointers.data());
    platform::fail("start", program);
  }

  [[nodiscard]] Finished finished(int status) const {
    const auto text = [&](const char* name) { return platform::read_file_if_present(*output_ / name, 1 << 24); };
    return {status, text("out").value_or(""), text("err").value_or("")};
  }

  std::unique_ptr<Scratch> output_ = std::make_unique<Scratch>();
  Child child_;
};

/// One of the places that a deployment passes through: a disk of its own, and no KILN_ variable of the caller's.
struct Machine {
  Scratch disk;
  Path program = KILN_PROGRAM;
  std::map<std::string, std::optional<std::string>> variables{{"KILN_CACHE_DIR", disk / "cache"}};
  std::function<void()> on_start = [] {};

  Machine() {
    // That which ./test installs, or else whichever the program finds.
    if (const Path nvrtc = KILN_TOOLKITS_DIR "/13.0"; fs::exists(nvrtc)) variables["KILN_NVRTC"] = nvrtc;
  }

  [[nodiscard]] Running start(const Arguments& arguments) const {
    return {program, arguments, [this] { prepare(); }};
  }

  [[nodiscard]] Finished run(const Arguments& arguments) const { return start(arguments).wait(); }

  /// Adds --json, and expects status 0 and no warning.
  nlohmann::json report(Arguments arguments) const {
    arguments.emplace_back("--json");
    const Finished finished = run(arguments);
    EXPECT_EQ(finished.status, 0) << text::join(arguments, " ");
    EXPECT_EQ(finished.err, "") << text::join(arguments, " ");
    return finished.json();
  }

  /// Copies the program to this disk, where any user can run it.
  void install() {
    program = disk / "kiln";
    fs::copy_file(KILN_PROGRAM, program);
    fs::permissions(program, fs::perms{0755});
  }

  void forbid_compiling() {
    variables["KILN_COMPILE"] = "never";
    variables["KILN_NVRTC"] = disk / "no-nvrtc";
  }

 private:
  void prepare() const {
    std::vector<std::string> inherited;
    for (char** entry = environ; *entry != nullptr; ++entry) inherited.emplace_back(*entry);
    for (const std::string& entry : inherited) {
      if (entry.starts_with("KILN_")) ::unsetenv(entry.substr(0, entry.find('=')).c_str());
    }
    for (const auto& [name, value] : variables)
      value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
    fs::current_path(disk.path());
    on_start();
  }
};

/// Skips where there is no compiler.
class WithNvrtc : public testing::Test {
 protected:
  void SetUp() override {
    const Machine probe;
    write(probe.disk / "probe.cu", "__global__ void probe() {}");
    const Finished finished = probe.run({"compile", "probe.cu", "--target", "sm_86"});
    if (finished.status == 3) GTEST_SKIP() << finished.err;
  }
};

}  // namespace kiln::deployment
