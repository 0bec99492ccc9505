// Users' sources: what is compiled, and what makes a hit or a miss.
#include "jit/source/sources.hpp"
#include "jit/fixture.hpp"

namespace kiln::test {
namespace {

class Sources : public FakeMachine {
 protected:
  Kernel build(const Candidate& candidate, const char* target = "sm_80") {
    return start().target(target).kernel(candidate);
  }
  std::string compile_error(const Candidate& candidate) {
    return error_of(ErrorCode::compile_failed, [&] { build(candidate); });
  }

  /// A kernel that reaches a value through a header beside it and one in an include folder.
  Candidate project(const Path& root) {
    write(root / "src/kernel.cu", "#include \"detail/a.cuh\"\n__global__ void run(int* p) { *p = VALUE; }\n");
    write(root / "src/detail/a.cuh", "#pragma once\n#include \"../detail/a.cuh\"\n  #  include <lib/b.cuh>\n");
    write(root / "include/lib/b.cuh", "#define VALUE 1\n");
    return {.file = root / "src/kernel.cu", .include_dirs = {root / "include"}};
  }
};

TEST_F(Sources, ANestedHeaderAnOptionADefinitionOrTheGpuChangingIsAMiss) {
  Candidate candidate = project(scratch / "a");
  const Kernel first = build(candidate);
  EXPECT_TRUE(build(candidate).from_cache());
  EXPECT_FALSE(build(candidate, "sm_86").from_cache());

  write(scratch / "a/include/lib/b.cuh", "#define VALUE 2\n");
  const Kernel second = build(candidate);
  EXPECT_FALSE(second.from_cache());
  EXPECT_FALSE(std::ranges::equal(first.code(), second.code()));
  candidate.options = {"--use_fast_math"};
  EXPECT_FALSE(build(candidate).from_cache());
  candidate.definitions["UNUSED"] = "1";
  EXPECT_FALSE(build(candidate).from_cache());
}

TEST_F(Sources, MovingTheSourcesAndTheCacheIsAHit) {
  build(project(scratch / "a"));
  fs::rename(scratch / "cache", scratch / "moved");
  options.cache_dir = scratch / "moved";
  Candidate moved = project(scratch / (platform::is_windows ? "another place" : "another \"place\""));
  moved.options = {"-I", moved.include_dirs[0].string()};
  moved.include_dirs.clear();
  EXPECT_TRUE(build(moved).from_cache());
}

TEST_F(Sources, AHeaderThatAppearsOrShadowsAnotherIsAMiss) {
  write(scratch / "second/value.h", "#define VALUE 1");
  const Candidate candidate{
      .source = "#include <value.h>\n#if __has_include(\"extra.h\")\n#error extra\n#endif\n" + kEmptyKernel,
      .include_dirs = {scratch / "first", scratch / "second"}};
  build(candidate);
  write(scratch / "first/value.h", "#define VALUE 2");
  EXPECT_FALSE(build(candidate).from_cache());
  write(scratch / "second/extra.h", "");
  EXPECT_THAT(compile_error(candidate), HasSubstr("extra"));
}

TEST_F(Sources, HeadersOfOneNameInTwoFoldersStayApart) {
  write(scratch / "a/all.h", "#include \"own.h\"");
  write(scratch / "b/all.h", "#include \"own.h\"");
  write(scratch / "a/own.h", "#pragma once\nconstexpr int a = 1;");
  write(scratch / "b/own.h", "#pragma once\nconstexpr int b = 2;");
  EXPECT_NO_THROW(build({.source = "#include <a/all.h>\n#include <b/all.h>\nstatic_assert(a + b == 3);" + kEmptyKernel,
                         .include_dirs = {scratch.path()}}));
}

TEST_F(Sources, HeadersInMemoryDefinitionsAndTemplateEntriesWork) {
  const Candidate candidate{
      .source =
          "#include <lib/outer.h>\nnamespace n { template <class T, int N> __global__ void run(T*) { check(); } }",
      .entry = "n::run<float, 4>",
      .headers = {{"lib/outer.h", "#include \"inner.h\""},
                  {"lib/inner.h",
                   "__device__ void check() { constexpr int list[] = {LIST}; static_assert(sizeof(TEXT) == "
                   "SUM(list[0], list[1])); }"}},
      .definitions = {{"LIST", "2, 5"}, {"TEXT", R"("a \"-Ix")"}, {"SUM(a,b)", "(a + b)"}}};
  EXPECT_EQ(build(candidate).plan().name, "n::run<float, 4>");
}

TEST_F(Sources, ACompileErrorNamesTheUsersFileAndLine) {
  const Candidate candidate = project(scratch / "a b");
  write(scratch / "a b/include/lib/b.cuh", "\n\n#define VALUE oops\nconstexpr int x = undefined_name;");
  EXPECT_THAT(compile_error(candidate), AllOf(HasSubstr("a b/include/lib/b.cuh(4)"), HasSubstr("undefined_name"),
                                              HasSubstr("a b/src/kernel.cu(2)")));
}

TEST_F(Sources, AnEntryThatIsMissingOrNoKernelIsAnError) {
  EXPECT_THAT(compile_error({.source = kEmptyKernel, .entry = "absent"}), HasSubstr("absent"));
  EXPECT_THAT(compile_error({.source = "__device__ int data;", .entry = "&data"}),
              HasSubstr("not a __global__ function"));
  EXPECT_THAT(compile_error({.source = "template <int> __global__ void run() {}"}), HasSubstr("template's instance"));
}

TEST_F(Sources, AByteOrderMarkAndCrlfMakeNoDifference) {
  const Candidate candidate = project(scratch / "a");
  build(candidate);
  write(scratch / "a/include/lib/b.cuh", "\xEF\xBB\xBF#define VALUE 1\r");
  write(candidate.file, "\xEF\xBB\xBF#include \"detail/a.cuh\"\r\n__global__ void run(int* p) { *p = VALUE; }\r\n");
  EXPECT_TRUE(build(candidate).from_cache());
  write(candidate.file, std::string("\xFF\xFE#\0i\0", 6));
  EXPECT_THAT(error_of(ErrorCode::bad_file, [&] { build(candidate); }), HasSubstr("UTF-16"));
}

TEST_F(Sources, UsersSeeOnlyThePublicEmbeddedHeadersAndAKeyOnlyThoseReached) {
  for (const jit::EmbeddedFile& file : jit::embedded_files()) {
    const Candidate candidate{.source = cat("#include <", file.name, ">")};
    EXPECT_EQ(jit::Sources(candidate, false).embedded().empty(), !file.name.starts_with("kiln/")) << file.name;
    EXPECT_EQ(jit::Sources(candidate, true).embedded().at(0), &file);
  }
  EXPECT_THAT(jit::Sources({.source = kEmptyKernel}, true).embedded(), IsEmpty());
}

TEST_F(Sources, ToolkitHeadersComeFromTheCompilersOwnFolder) {
  make_toolkit(scratch / "toolkit", "11.8");
  write(scratch / "toolkit/include/cuda_fp16.h", "struct __half {};");
  options.nvrtc = scratch / "toolkit";
  EXPECT_NO_THROW(build({.source = "#include <cuda_fp16.h>\n__global__ void run(__half) {}"}));
}

TEST_F(Sources, ACompilerThatCameAloneBorrowsTheHeadersOfItsMajorVersionOrSaysThatTheyAreMissing) {
  const Candidate half{.source = "#include <cuda_fp16.h>\n__global__ void run(__half) {}"};
  for (const char* folder : {"alone", "toolkit"}) make_toolkit(scratch / folder, "11.8");
  fs::remove_all(scratch / "alone/include");
  write(scratch / "toolkit/include/cuda_fp16.h", "struct __half {};");
  folders = {libraries_of(scratch / "alone")};
  EXPECT_THAT(compile_error(half), AllOf(HasSubstr("cuda_fp16.h"), HasSubstr("headers are not installed")));
  folders = {libraries_of(toolkit("12.8")), libraries_of(scratch / "toolkit")};
  EXPECT_THAT(compile_error(half), HasSubstr("headers are not installed"));
  folders = {libraries_of(scratch / "alone"), libraries_of(scratch / "toolkit")};
  EXPECT_NO_THROW(build(half));
}

TEST_F(Sources, HalvesCooperativeGroupsAndCubCompileAndThenNeedNoHeaders) {
  if (!exists(toolkit("13.0") / "include/cccl/cub")) GTEST_SKIP() << "needs the headers that ./test installs";
  const Candidate sum{
      .source = R"(
    #include "mine.h"
    #include <cooperative_groups.h>
    #include <cuda_fp16.h>
    #include <cub/block/block_reduce.cuh>
    // Σ, größe, 合計
    __global__ void sum(float* y, const __half* x) {
      using Reduce = cub::BlockReduce<float, 128>;
      __shared__ Reduce::TempStorage storage;
      const unsigned thread = cooperative_groups::this_thread_block().thread_rank();
      const float total = Reduce(storage).Sum(__half2float(x[thread]));
      if (thread == 0) *y = total;
    })",
      .headers = {{"mine.h", "#pragma once\n#include \"cuda_bf16.h\"\n#include \"mine.h\"\nstruct Once {};"}}};
  EXPECT_FALSE(build(sum).from_cache());
  install({"12.8"});
  EXPECT_TRUE(build(sum).from_cache());
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(Sources, BadCandidatesAreRefusedByName) {
  const auto complaint = [&](const Candidate& candidate) {
    return error_of(ErrorCode::invalid_argument, [&] { build(candidate); });
  };
  EXPECT_THAT(complaint({}), HasSubstr("source or a file"));
  EXPECT_THAT(complaint({.source = " ", .definitions = {{"A B", "1"}}}), HasSubstr("A B"));
  EXPECT_THAT(complaint({.source = " ", .definitions = {{"A", "1\n#include <x>"}}}), HasSubstr("one line"));
  EXPECT_THAT(complaint({.source = " ", .options = {"-arch=sm_90"}}), HasSubstr("-arch"));
  EXPECT_THAT(complaint({.source = " ", .shared_bytes = -1}), HasSubstr("negative"));
  EXPECT_THAT(complaint({.source = std::string((64 << 20) + 1, ' ')}), HasSubstr("64 MiB"));
  EXPECT_THAT(error_of(ErrorCode::bad_file, [&] { build({.file = scratch / "absent.cu"}); }), HasSubstr("absent.cu"));
  EXPECT_THAT(compile_error({.source = " ", .options = {"--no-such-option"}}), HasSubstr("no-such-option"));
}

// Released caches hold this key.
TEST_F(Sources, HaveTheKeyThatTheFirstReleaseGaveThem) {
  write(scratch / "src/kernel.cu",
        "#include \"detail/a.cuh\"\n#include <kiln/pdl.cuh>\n#include <cuda_fp16.h>\n#ifndef __CUDACC_RTC__\n"
        "#include <cstdint>\n#endif\n__global__ void run(int* p) { *p = VALUE; }\n");
  write(scratch / "src/detail/a.cuh",
        "#pragma once\n#include \"../detail/a.cuh\"\n  #  include <lib/b.cuh>\n"
        "#if __has_include(\"c.h\") && !__has_include(<none.h>)\n/* # include \"c.h\" */ #include \"c.h\"\n#endif\n");
  write(scratch / "src/detail/c.h", "\n");
  write(scratch / "include/lib/b.cuh", "#define VALUE 1\n");
  const Candidate candidate{.file = scratch / "src/kernel.cu", .include_dirs = {scratch / "include"}};
  EXPECT_EQ(jit::Request(candidate, false, 80, true).key.hex(), "cbbaaafb6dbcf60f73e02128d6e4a3aa");
}

TEST_F(Sources, AFileAmongTheHeadersHasTheKeyOfOneOnDisk) {
  build(project(scratch / "a"));
  Candidate held{.file = "src/kernel.cu"};
  for (const char* name : {"src/kernel.cu", "src/detail/a.cuh"}) held.headers[name] = read(scratch / "a" / name);
  held.headers["lib/b.cuh"] = read(scratch / "a/include/lib/b.cuh");
  EXPECT_TRUE(build(held).from_cache());
  EXPECT_FALSE(build(held, "sm_86").from_cache());
}

TEST_F(Sources, WhatIsCachedComesFromTheTextsThatWereHashed) {
  const Candidate candidate = project(scratch / "a");
  const Runtime runtime = start();
  jit::Shared& shared = jit::Shared::of(runtime);
  const jit::Request request(candidate, false, 80, true);
  write(scratch / "a/include/lib/b.cuh", "#define VALUE 2\n");
  const auto built =
      shared.builder.build(request, shared.compilers.assign({80, 80, 0}).value(), jit::Builder::Urgency::now);

  options.cache_dir = scratch / "other";
  EXPECT_TRUE(std::ranges::equal(std::as_bytes(std::span(built.code->image)), build(project(scratch / "b")).code()));
}

TEST_F(Sources, RelocatableCodeIsAWholeProgramOrRefusedByName) {
  const Kernel whole = build({.source = kEmptyKernel});
  EXPECT_EQ(build({.source = kEmptyKernel, .options = {"-rdc=true"}}).key(), whole.key());
  const Candidate unlinked{
      .source = "extern __device__ int elsewhere(); __global__ void run(int* p) { *p = elsewhere(); }",
      .options = {"--relocatable-device-code=true"}};
  const auto names_it = AllOf(HasSubstr("elsewhere"), HasSubstr("links no relocatable code"));
  EXPECT_THAT(compile_error(unlinked), names_it);
  EXPECT_THAT(error_of(ErrorCode::compile_failed, [&] { (void)start().target("sm_80").ptx(unlinked); }), names_it);
}

TEST_F(Sources, APrecompiledHeaderIsUsedUntilAHeaderChanges) {
  options.log_level = LogLevel::debug;
  for (const bool in_memory : {false, true}) {
    const Device device = start().target(in_memory ? "sm_86" : "sm_80");
    const auto compile = [&](const char* header, int instance, bool with_pch) {
      Candidate candidate{
          .source = "#include <value.h>\ntemplate <int N> __global__ void run(int* p) { *p = N + VALUE; }",
          .entry = cat("run<", instance, ">"),
          .include_dirs = {scratch.path()}};
      in_memory ? void(candidate.headers["value.h"] = header) : write(scratch / "value.h", header);
      if (with_pch) candidate.options = {"--pch"};
      notes.clear();
      const Kernel kernel = device.kernel(candidate);
      return std::vector(kernel.code().begin(), kernel.code().end());
    };
    compile("#define VALUE 1", 1, true);
    compile("#define VALUE 1", 2, true);
    EXPECT_THAT(notes, ::testing::Contains(HasSubstr("using precompiled header")));
    EXPECT_EQ(compile("#define VALUE 7", 2, true), compile("#define VALUE 7", 2, false));
  }
  EXPECT_THAT(warnings, IsEmpty());
}

}  // namespace
}  // namespace kiln::test
