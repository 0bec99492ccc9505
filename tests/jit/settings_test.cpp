#include "jit/fixture.hpp"

namespace kiln::test {
namespace {

TEST(Settings, VariablesAreReadAsPeopleTypeThemAndFieldsWin) {
  const Variable compile("KILN_COMPILE", " Never\r");
  const Variable smpbo("KILN_SMPBO", "28K");
  const Variable target("KILN_TARGET", "SM_90A");
  const Variable precision("KILN_PRECISION", "FP4");
  const Variable log("KILN_LOG", "Warning");
  const Variable pdl("KILN_PDL", "0");
  const jit::Settings typed({});
  EXPECT_FALSE(typed.compile);
  EXPECT_FALSE(typed.pdl);
  EXPECT_EQ(typed.smpbo, 28672);
  EXPECT_EQ(typed.target.value().capability, 90);
  EXPECT_EQ(typed.precision, Precision::fp4);
  EXPECT_EQ(typed.log_level, LogLevel::warn);

  const jit::Settings given({.compile = true, .precision = Precision::f16, .target = ""});
  EXPECT_TRUE(given.compile);
  EXPECT_EQ(given.precision, Precision::f16);
  EXPECT_FALSE(given.target);
}

#ifndef _WIN32
TEST(Settings, PathsDoNotFollowTheWorkingFolder) {
  const Variable home("HOME", "/home/user");
  const jit::Settings settings({.nvrtc = "~/cuda", .record = "kernels.jsonl"});
  EXPECT_EQ(settings.nvrtc, "/home/user/cuda");
  EXPECT_EQ(settings.record, fs::current_path() / "kernels.jsonl");
}
#endif

TEST(Settings, AValueThatMakesNoSenseNamesItsVariable) {
  for (const char* name : {"KILN_COMPILE", "KILN_SMPBO", "KILN_TARGET", "KILN_PRECISION", "KILN_LOG", "KILN_PDL"}) {
    const Variable variable(name, "lots");
    EXPECT_THAT(error_of(ErrorCode::invalid_argument, [] { const Runtime runtime; }),
                AllOf(HasSubstr(name), HasSubstr("lots")));
  }
}

}  // namespace
}  // namespace kiln::test
