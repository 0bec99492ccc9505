// A user's program, linked with libkiln.so, in an environment of the test's making.
#include "jit/fixture.hpp"
#include "platform/child.hpp"

namespace kiln::test {
namespace {

class Process : public FakeMachine {
 protected:
  Process() { write(scratch / "kernel.cu", kEmptyKernel); }

  /// All that the program prints. It runs in the scratch folder with only these variables.
  std::string run(const char* command, std::vector<std::string> variables, int expected_status = 0) {
    const Path output = scratch / "output";
    Child child([&] {
      std::vector<char*> environment;
      environment.reserve(variables.size() + 1);
      for (std::string& variable : variables) environment.push_back(variable.data());
      environment.push_back(nullptr);
      fs::current_path(scratch.path());
      ASSERT_NE(std::freopen(output.c_str(), "w", stdout), nullptr);
      ::dup2(STDOUT_FILENO, STDERR_FILENO);
      ::execle(KILN_CLIENT, KILN_CLIENT, command, "kernel.cu", nullptr, environment.data());
    });
    EXPECT_EQ(child.wait(), expected_status) << read(output);
    return read(output);
  }

  const std::string cache = cat("KILN_CACHE_DIR=", scratch / "cache");
  const std::string nvrtc13 = cat("CUDA_HOME=", toolkit("13.0"));
};

TEST_F(Process, ASecondOneCompilesNothingAndNeverLoadsNvrtc) {
  EXPECT_THAT(run("sm_90", {cache, nvrtc13}), ::testing::MatchesRegex("sm_90a compiled by .* with NVRTC\n"));
  EXPECT_THAT(run("sm_90", {cache, nvrtc13}), ::testing::MatchesRegex("sm_90a cached by .* without NVRTC\n"));
}

TEST_F(Process, WhatACompilerCannotDoIsRememberedWithoutLoadingIt) {
  const std::string named = cat("KILN_NVRTC=", toolkit("11.8"));
  EXPECT_THAT(run("sm_90", {cache, named}), HasSubstr("sm_90 compiled by 11.8 with NVRTC"));
  EXPECT_THAT(run("sm_90", {cache, named}),
              AllOf(HasSubstr("needs wgmma"), HasSubstr("sm_90 cached by 11.8 without NVRTC")));
}

TEST_F(Process, AReadOnlyCacheServesWithNoCompilerAndNoHome) {
  run("sm_90", {cache, nvrtc13});
  const auto files = files_in(scratch / "cache");
  EXPECT_THAT(
      run("sm_90", {cat("KILN_CACHE_READONLY=", scratch / "cache"), "KILN_COMPILE=never", "KILN_NVRTC=/absent"}),
      ::testing::MatchesRegex("sm_90a cached by .* without NVRTC\n"));
  EXPECT_EQ(files_in(scratch / "cache"), files);
}

TEST_F(Process, WithoutAHomeItRunsFromMemoryWithOneWarning) {
  EXPECT_THAT(text::split(run("sm_90", {nvrtc13}), '\n').size(), 2);
}

TEST_F(Process, MissingBuiltinsAreNamed) {
  fs::copy_file(toolkit("11.8") / "lib/libnvrtc.so.11.2", scratch / "libnvrtc.so.11.2");
  EXPECT_THAT(run("sm_80", {cache, cat("KILN_NVRTC=", scratch.path())}, 1), HasSubstr("libnvrtc-builtins.so.11.8"));
}

TEST_F(Process, FindsAVersionedNvrtcInEachUsualPlace) {
  const std::vector<std::pair<std::string, Path>> places{
      {"LD_LIBRARY_PATH", ""},
      {"CUDA_HOME", "lib64"},
      {"CUDA_PATH", "targets/x86_64-linux/lib"},
      {"CONDA_PREFIX", "lib"},
      {"VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib"},
  };
  for (const auto& [variable, folder] : places) {
    const Path file = scratch / variable / folder / "libnvrtc.so.12";
    write(file, "");
    EXPECT_THAT(run("compilers", {cache, cat(variable, "=", scratch / variable)}),
                HasSubstr(fs::canonical(file).native()));
  }
}

TEST_F(Process, NeverTakesNvrtcFromTheWorkingDirectoryOrAStubsFolder) {
  for (const char* file : {"libnvrtc.so.12", "lib/libnvrtc.so.12", "stubs/libnvrtc.so"}) write(scratch / file, "");
  EXPECT_THAT(run("compilers", {cache, cat("LD_LIBRARY_PATH=:.:lib:", scratch / "stubs"), "CUDA_HOME=."}),
              Not(HasSubstr(scratch.path().filename().native())));
}

TEST_F(Process, NeverTakesAHeaderFromTheWorkingDirectory) {
  write(scratch / "planted.h", "");
  in_child([&] {
    fs::current_path(scratch.path());
    const std::string planted = "#include \"planted.h\"\n";
    for (const char* version : {"11.8", "13.0"}) {
      install({version});
      for (const char* source : {planted.c_str(), "#include \"own.h\"", "#define OWN \"own.h\"\n#include OWN"}) {
        const Candidate candidate{.source = source, .headers = {{"own.h", planted}}};
        EXPECT_THAT(error_of(ErrorCode::compile_failed, [&] { (void)start().target("sm_80").kernel(candidate); }),
                    HasSubstr("open source file \"planted.h\""));
      }
    }
  });
}

TEST_F(Process, ExitsCleanlyInTheMiddleOfAWarmup) { EXPECT_EQ(run("warm", {cache, nvrtc13}), ""); }

TEST_F(Process, LeavesAMigUuidToTheDriverAndExitsCleanlyAfterIt) {
  EXPECT_THAT(run("gpu", {cache, nvrtc13, "LD_LIBRARY_PATH=" KILN_FAKES_DIR "/driver",
                          "CUDA_VISIBLE_DEVICES=MIG-5c89852c-d268-c3f3-1b07-005d5ae1dc3f"}),
              ::testing::StartsWith("sm_90a compiled"));
}

}  // namespace
}  // namespace kiln::test
