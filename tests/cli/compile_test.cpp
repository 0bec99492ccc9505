#include "cli/program.hpp"

namespace kiln::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr std::string_view source = "__global__ void one(float* y) { *y = 1; }\n";

class Compile : public ProgramTest {
 protected:
  Compile() { write("k.cu", source); }

  [[nodiscard]] nlohmann::json kernel(Arguments arguments) const {
    arguments.insert(arguments.begin(), "compile");
    return report(arguments).at("kernels").at(0);
  }
};

TEST_F(Compile, TheSecondProcessHitsTheCacheAndNeedsNoCompiler) {
  const auto cold = kernel({"k.cu", "--target", "sm_90", "-o", "cold.cubin"});
  EXPECT_EQ(cold.at("target"), "sm_90a");
  EXPECT_EQ(cold.at("origin"), "compiled");
  EXPECT_THAT(read("cold.cubin"), StartsWith("\177ELF"));

  variables_["KILN_COMPILE"] = "never";
  const auto warm = kernel({"k.cu", "--target", "sm_90", "-o", "warm.cubin"});
  EXPECT_EQ(warm.at("origin"), "cache");
  EXPECT_EQ(warm.at("key"), cold.at("key"));
  EXPECT_EQ(warm.at("compiler"), cold.at("compiler"));
  EXPECT_EQ(read("warm.cubin"), read("cold.cubin"));
  expect_failure({"compile", "k.cu", "--target", "sm_86"}, 1, "kiln warm");
}

TEST_F(Compile, TakesTargetsAsPeopleTypeThem) {
  const auto kernels =
      report({"compile", "k.cu", "--target", "8.6; SM_90A, compute_75 86", "--target=89"}).at("kernels");
  EXPECT_THAT(column(kernels, "target"), testing::UnorderedElementsAre("sm_86", "sm_90a", "sm_75", "sm_89"));
}

TEST_F(Compile, PassesEntryDefinitionsAndIncludeFolders) {
  write("my headers/size.cuh", "constexpr int size = 4;\n");
  write("k.cu",
        "#include \"size.cuh\"\nstatic_assert(size * (A) * B == 12, \"\");\n"
        "template <class T, int N> __global__ void fill(T* y) { *y = N; }\n");
  const Arguments line{"-DA=1 + 2",      "-D",       "B", "-I", "my headers", "k.cu", "--entry",
                       "fill<float, 2>", "--target", "86"};
  const auto first = kernel(line);
  write("my headers/size.cuh", "constexpr int size = 2 + 2;\n");
  const auto second = kernel(line);
  EXPECT_EQ(second.at("origin"), "compiled");
  EXPECT_NE(second.at("key"), first.at("key"));
}

TEST_F(Compile, ReadsASourceAsWindowsSavesIt) {
  write("k.cu", "\xEF\xBB\xBF#define ONE \\\r\n  1\r\n__global__ void one(float* y) { *y = ONE; }\r\n");
  EXPECT_EQ(kernel({"k.cu", "--target", "86"}).at("origin"), "compiled");
}

TEST_F(Compile, AnErrorCarriesTheUsersFileAndLine) {
  write("bad.cu", "\n\n__global__ void k() { undeclared(); }\n");
  expect_failure({"compile", "bad.cu", "--target", "86"}, 1, "bad.cu(3)");
  expect_failure({"compile", "absent.cu", "--target", "86"}, 1, "absent.cu");
}

TEST_F(Compile, TheGateRefusesBeforeTheCompilerSeesTheSource) {
  write("k.cu", "this is not C++");
  expect_failure({"compile", "k.cu", "--target", "120", "--require", "WGMMA"}, 3, "wgmma");
  expect_failure({"compile", "k.cu", "--target", "120", "--shared-bytes", "106496"}, 3, "101376");
  expect_failure({"compile", "k.cu", "--target", "90", "--shared-bytes", "32K", "--smpbo", "28672"}, 3, "28672");
  expect_failure({"compile", "k.cu", "--target", "86,89", "--require", "wgmma"}, 3, "sm_89");
}

TEST_F(Compile, OneRefusedTargetOfSeveralIsAWarningUnlessStrict) {
  const Finished finished = kiln({"compile", "k.cu", "--target", "86,90", "--require", "wgmma", "--json"});
  EXPECT_EQ(finished.status, 0);
  EXPECT_THAT(finished.err, HasSubstr("warning: skipped sm_86"));
  EXPECT_THAT(column(finished.json().at("kernels"), "target"), ElementsAre("sm_90a"));
  EXPECT_THAT(finished.json().at("skipped_targets"), ElementsAre("sm_86"));
  expect_failure({"compile", "k.cu", "--target", "86,90", "--require", "wgmma", "--strict"}, 3, "sm_86");
}

TEST_F(Compile, AnErrorForOneTargetFailsButSparesTheOthers) {
  write("k.cu", "#if __CUDA_ARCH__ == 860\n#error not here\n#endif\n__global__ void k() {}\n");
  const Finished finished = kiln({"compile", "k.cu", "--target", "86,89", "--json"});
  EXPECT_EQ(finished.status, 1);
  EXPECT_THAT(column(finished.json().at("kernels"), "target"), ElementsAre("sm_89"));
}

TEST_F(Compile, NoUsableCompilerExitsWithThree) {
  if (!use_nvrtc("13.0")) GTEST_SKIP() << "needs NVRTC 13.0, which ./test installs";
  expect_failure({"compile", "k.cu", "--target", "35"}, 3, "11.8");
  expect_failure({"compile", "k.cu", "--target", "86", "--driver", "535.104.05"}, 3, "driver");
  variables_["KILN_NVRTC"] = "/no/such/nvrtc";
  expect_failure({"compile", "k.cu", "--target", "86"}, 3, "/no/such/nvrtc");
}

TEST_F(Compile, SeveralTargetsGetAFileEach) {
  const auto kernels = report({"compile", "k.cu", "--target", "86,89", "-o", "k.cubin"}).at("kernels");
  EXPECT_THAT(column(kernels, "file"), ElementsAre("k.sm_86.cubin", "k.sm_89.cubin"));
  EXPECT_NE(read("k.sm_86.cubin"), read("k.sm_89.cubin"));
}

TEST_F(Compile, NeverOverwritesTheSourceNorHidesAFailedWrite) {
  expect_failure({"compile", "k.cu", "--target", "86", "-o", "./k.cu"}, 2, "overwrite");
  EXPECT_EQ(read("k.cu"), source);
  expect_failure({"compile", "k.cu", "--target", "86", "-o", "no/folder/k.cubin"}, 1, "no/folder/k.cubin");
}

TEST_F(Compile, NeverOverwritesAHeader) {
  write("one.h", source);
  write("k.cu", "#include \"one.h\"");
  expect_failure({"compile", "k.cu", "--target", "86", "-o", "one.h"}, 2, "overwrite");
  expect_failure({"compile", "k.cu", "--target", "86", "-o", "-"}, 2, "name a file");
  EXPECT_EQ(read("one.h"), source);
}

TEST_F(Compile, PassesOptionsSeveralEntriesAndPdlAndWritesPtx) {
  write("k.cu",
        "#include <kiln/pdl.cuh>\nint unannotated() { return A; }\n"
        "template <int> __global__ void one(int* y) { kiln::wait_for_previous_kernel(); *y = unannotated(); }\n");
  const Arguments line{"k.cu",     "--target", "90",      "--pdl", "--option=-default-device",
                       "--option", "-DA=7",    "--entry", "one<1>"};
  Arguments both = line;
  both.insert(both.end(), {"--entry", "one<2>", "-o", "k.PTX"});
  EXPECT_EQ(kernel(both).at("target"), "compute_90");
  EXPECT_THAT(read("k.PTX"),
              testing::AllOf(HasSubstr("oneILi1E"), HasSubstr("oneILi2E"), HasSubstr("griddepcontrol.wait")));
  variables_["KILN_COMPILE"] = "never";
  EXPECT_EQ(kernel(line).at("origin"), "cache");
}

}  // namespace
}  // namespace kiln::test
