#include "cli/program.hpp"

namespace kiln::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

using Usage = ProgramTest;

TEST_F(Usage, EveryCommandHasHelp) {
  const Finished top = kiln({"--help"});
  EXPECT_EQ(top.status, 0);
  for (const char* command : {"doctor", "compile", "explain", "warm", "cache", "bench"}) {
    EXPECT_THAT(top.out, HasSubstr(command));
    const Finished help = kiln({command, "--help"});
    EXPECT_EQ(help.status, 0);
    EXPECT_THAT(help.out, HasSubstr("--json"));
  }
  EXPECT_THAT(kiln({"--version"}).out, StartsWith("kiln 0."));
}

TEST_F(Usage, WrongUsageExitsWithTwoAndSaysWhat) {
  expect_failure({}, 2, "name one of the commands");
  expect_failure({"frobnicate"}, 2, "frobnicate");
  expect_failure({"explain"}, 2, "matmul");
  expect_failure({"compile"}, 2, "FILE is required; see `kiln compile --help`");
  expect_failure({"warm", "--frobnicate"}, 2, "--frobnicate");
  expect_failure({"warm", "--target", "sm_12"}, 2, "sm_120");
  expect_failure({"warm", "--target", ""}, 2, "--target is empty");
  expect_failure({"warm", "--target", "86", "--device", "0"}, 2, "either --device");
  expect_failure({"warm", "--target", "86", "--type", "q8_1"}, 2, "q8_1");
  expect_failure({"warm", "--target", "86", "--jobs", "many"}, 2, "--jobs takes a whole number");
  expect_failure({"warm", "--target", "86", "--smpbo", "lots"}, 2, "--smpbo takes a size");
  expect_failure({"warm", "--target", "86", "--precision", "f64"}, 2, "int8");
  expect_failure({"warm", "--target", "86", "--driver", "new"}, 2, "new");
}

TEST_F(Usage, AFailureStillPrintsOneDocument) {
  for (const Arguments& arguments : {Arguments{"--json", "frobnicate"}, {"warm", "--model", "\xFF.gguf", "--json"}}) {
    const Finished finished = kiln(arguments);
    EXPECT_NE(finished.status, 0);
    EXPECT_TRUE(finished.json().at("error").is_string());
  }
}

TEST_F(Usage, WithNoGpuTheErrorPointsToTargets) {
  variables_["CUDA_VISIBLE_DEVICES"] = "-1";
  expect_failure({"warm"}, 1, "--target");
}

using Doctor = ProgramTest;

TEST_F(Doctor, SucceedsWithNoGpuAndSaysWhyThereIsNone) {
  variables_["CUDA_VISIBLE_DEVICES"] = "-1";
  const auto document = report({"doctor"});
  EXPECT_TRUE(document.at("gpus").empty());
  EXPECT_THAT(kiln({"doctor"}).out, HasSubstr(document.at("driver").at("problem").get<std::string>()));
  EXPECT_EQ(document.at("cache").at("folder"), (folder_ / "cache").native());
  EXPECT_EQ(document.at("cache").at("writable"), true);
}

TEST_F(Doctor, ListsTheCompilerWithItsArchitectures) {
  if (!use_nvrtc("11.8")) GTEST_SKIP() << "needs NVRTC 11.8, which ./test installs";
  const auto compilers = report({"doctor"}).at("compilers");
  ASSERT_EQ(compilers.size(), 1);
  EXPECT_EQ(compilers[0].at("version"), "11.8");
  EXPECT_EQ(compilers[0].at("architectures")[0], 35);
}

TEST_F(Doctor, NamesAMissingCompilerAndACacheThatCannotBeWritten) {
  write("file", "");
  variables_ = {{"KILN_NVRTC", "/no/such/nvrtc"}, {"KILN_CACHE_DIR", "file/cache"}};
  const auto document = report({"doctor"});
  EXPECT_THAT(document.at("compiler_problem").get<std::string>(), HasSubstr("/no/such/nvrtc"));
  EXPECT_EQ(document.at("cache").at("writable"), false);
}

TEST_F(Doctor, KeepsTheRemotesPasswordOutOfTheReport) {
  variables_["KILN_CACHE_REMOTE"] = "redis://:hunter2@127.0.0.1:0";
  for (const Arguments& arguments : {Arguments{"doctor"}, {"doctor", "--json"}}) {
    const Finished finished = kiln(arguments);
    EXPECT_THAT(finished.out, HasSubstr("KILN_CACHE_REMOTE"));
    EXPECT_THAT(finished.out + finished.err, Not(HasSubstr("hunter2")));
  }
}

}  // namespace
}  // namespace kiln::test
