// The C interface to the runtime, users' kernels and warm-up, on named GPUs.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "kiln/kiln.h"
#include "kiln/kiln.hpp"
#include "platform/scratch.hpp"
#include "platform/text.hpp"

namespace kiln {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

template <class Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

/// The message of a call that must have failed in this way.
std::string failure(kiln_status expected, kiln_status status) {
  EXPECT_EQ(status, expected) << kiln_last_error();
  return kiln_last_error();
}

class CInterface : public testing::Test {
 protected:
  CInterface() {
    options.cache_dir = cache_dir.c_str();
    options.nvrtc = KILN_TOOLKITS_DIR "/13.0";
    options.compile = KILN_ON;
    plain.name = "plain";
    plain.source = "__global__ void run() {}";
  }

  void SetUp() override {
    if (!std::filesystem::exists(options.nvrtc)) GTEST_SKIP() << "needs NVRTC 13.0, which ./test installs";
  }

  /// It outlives its runtime's handle.
  Owned<kiln_device> target(const char* name) {
    kiln_runtime* runtime = nullptr;
    kiln_device* device = nullptr;
    EXPECT_EQ(kiln_runtime_create(&options, &runtime), KILN_OK) << kiln_last_error();
    EXPECT_EQ(kiln_runtime_target(runtime, name, &device), KILN_OK) << kiln_last_error();
    kiln_runtime_destroy(runtime);
    return {device, kiln_device_destroy};
  }

  kiln_status build(const char* gpu, const std::vector<kiln_candidate>& candidates) {
    kiln_kernel* made = kernel.get();
    const kiln_status status = kiln_kernel_create(target(gpu).get(), candidates.data(), candidates.size(), &made);
    EXPECT_EQ(made == nullptr, status != KILN_OK);
    kernel.reset(made);
    if (made != nullptr) kiln_kernel_describe(made, &info);
    return status;
  }

  platform::test::Scratch scratch;
  std::string cache_dir = scratch.path().string();
  kiln_options options{};
  kiln_candidate plain{};
  Owned<kiln_kernel> kernel{nullptr, kiln_kernel_destroy};
  kiln_kernel_info info{};
};

TEST_F(CInterface, ACandidateHasTheKeyOfItsCppTwin) {
  platform::test::write(scratch / "include/a.h", "#define A 1");
  platform::test::write(scratch / "k.cu",
                        "#include <a.h>\n#include <b.h>\n#include <kiln/pdl.cuh>\n"
                        "template <int> __global__ void run() { kiln::wait_for_previous_kernel(); }");
  const Candidate twin{.file = scratch / "k.cu",
                       .entry = "run<A + B + C>",
                       .include_dirs = {scratch / "include"},
                       .headers = {{"b.h", "#define B 2"}},
                       .definitions = {{"C", "3"}},
                       .options = {"--use_fast_math"},
                       .needs = {Feature::dp4a, Feature::wgmma},
                       .shared_bytes = 1024,
                       .pdl = true};
  const std::string folder_text = twin.include_dirs[0].string(), file = twin.file.string();
  const char* folder = folder_text.c_str();
  const char* option = "--use_fast_math";
  const kiln_named_text header{"b.h", "#define B 2"};
  const kiln_named_text definition{"C", "3"};
  const kiln_candidate fast{.name = "fast",
                            .source = nullptr,
                            .file = file.c_str(),
                            .entry = twin.entry.c_str(),
                            .include_dirs = &folder,
                            .include_dir_count = 1,
                            .headers = &header,
                            .header_count = 1,
                            .definitions = &definition,
                            .definition_count = 1,
                            .options = &option,
                            .option_count = 1,
                            .needs = KILN_FEATURE_DP4A | KILN_FEATURE_WGMMA,
                            .shared_bytes = 1024,
                            .threads = 32,
                            .pdl = true};
  ASSERT_EQ(build("sm_90", {fast, plain}), KILN_OK) << kiln_last_error();
  EXPECT_STREQ(info.name, "fast");
  EXPECT_STREQ(info.target, "sm_90a");
  EXPECT_STREQ(info.compiler, "13.0");
  EXPECT_FALSE(info.from_cache);
  const Kernel cached = Runtime({.cache_dir = scratch.path(), .compile = false}).target("sm_90").kernel(twin);
  EXPECT_EQ(cached.key(), info.key);
  EXPECT_TRUE(std::ranges::equal(cached.code(), std::span(static_cast<const std::byte*>(info.code), info.code_bytes)));

  ASSERT_EQ(build("sm_120", {fast, plain}), KILN_OK);
  ASSERT_EQ(info.index, 1);
  EXPECT_STREQ(info.rejected[0].name, "fast");
  EXPECT_THAT(info.rejected[0].text, HasSubstr("wgmma"));
}

TEST_F(CInterface, OptionsReachTheRuntime) {
  std::vector<std::string> warnings;
  options.smpbo = 1000;
  options.log_level = KILN_LOG_WARN;
  options.log_context = &warnings;
  options.log = [](void* context, int32_t level, const char* text) {
    EXPECT_EQ(level, KILN_LOG_WARN);
    static_cast<std::vector<std::string>*>(context)->emplace_back(text);
  };
  kiln_candidate large = plain;
  large.shared_bytes = 1001;
  ASSERT_EQ(build("sm_86", {large, plain}), KILN_OK);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("1001")));

  const std::string empty = (scratch / "empty").string();
  const char* filled = std::exchange(options.cache_dir, empty.c_str());
  options.compile = KILN_OFF;
  EXPECT_THAT(failure(KILN_NOT_CACHED, build("sm_86", {plain})), HasSubstr("kiln warm"));
  options.cache_readonly = &filled;
  options.cache_readonly_count = 1;
  ASSERT_EQ(build("sm_86", {plain}), KILN_OK);
  EXPECT_TRUE(info.from_cache);
}

TEST_F(CInterface, AProfileComesBackAsItWasGiven) {
  kiln_runtime* runtime = nullptr;
  kiln_device* device = nullptr;
  const kiln_profile given{"GTX 1660", 75, 65536, 22, true, 12080};
  kiln_profile found{};
  ASSERT_EQ(kiln_runtime_create(nullptr, &runtime), KILN_OK);
  ASSERT_EQ(kiln_runtime_profile(runtime, &given, &device), KILN_OK);
  ASSERT_EQ(kiln_device_profile(device, &found), KILN_OK);
  EXPECT_STREQ(found.name, given.name);
  EXPECT_THAT(found, testing::FieldsAre(testing::_, 75, 65536, 22, true, 12080));
  kiln_device_destroy(device);
  kiln_runtime_destroy(runtime);
}

TEST_F(CInterface, EachFailureHasAStatusAndAMessage) {
  kiln_candidate bad = plain;
  bad.source = "\nnonsense";
  EXPECT_THAT(failure(KILN_COMPILE_FAILED, build("sm_86", {bad})), HasSubstr("kernel.cu(2)"));
  bad.needs = KILN_FEATURE_TCGEN05;
  EXPECT_THAT(failure(KILN_REFUSED, build("sm_86", {bad})), HasSubstr("tcgen05"));
  bad.needs = std::uint64_t{1} << 40;
  EXPECT_THAT(failure(KILN_INVALID_ARGUMENT, build("sm_86", {bad})), HasSubstr("needs"));
  EXPECT_THAT(failure(KILN_NO_COMPILER, build("sm_35", {plain})), HasSubstr("11.8"));

  ASSERT_EQ(build("sm_86", {plain}), KILN_OK);
  const kiln_launch launch{};
  EXPECT_THAT(failure(KILN_NO_DEVICE, kiln_kernel_launch(kernel.get(), &launch, nullptr, nullptr, 0)),
              HasSubstr("profile"));
  EXPECT_EQ(failure(KILN_INVALID_ARGUMENT, kiln_kernel_launch(nullptr, &launch, nullptr, nullptr, 0)),
            "kernel is null");
  EXPECT_EQ(failure(KILN_INVALID_ARGUMENT, kiln_matmul(nullptr, nullptr)), "args is null");

  options.precision = 9;
  kiln_runtime* runtime = nullptr;
  EXPECT_THAT(failure(KILN_INVALID_ARGUMENT, kiln_runtime_create(&options, &runtime)), HasSubstr("`precision` is 9"));
  options.reserved[7] = 1;
  EXPECT_THAT(failure(KILN_INVALID_ARGUMENT, kiln_runtime_create(&options, &runtime)), HasSubstr("`reserved`"));
  std::jthread([] { EXPECT_STREQ(kiln_last_error(), ""); }).join();
}

TEST_F(CInterface, F32ValuesAreNotTakenForADefault) {
  kiln_attention_args args{};
  args.queries = args.keys = args.heads = 1;
  args.head_size = 64;
  args.key_format = KILN_F16;
  args.value_format = KILN_F32;
  args.value_size = 12;
  EXPECT_THAT(failure(KILN_INVALID_ARGUMENT, kiln_attention(target("sm_86").get(), &args)), HasSubstr("with f32"));
}

TEST_F(CInterface, AnExceptionFromACallbackDoesNotCrossIt) {
  options.log_level = KILN_LOG_INFO;
  options.log = [](void* /*context*/, int32_t /*level*/, const char* /*text*/) { throw 7; };
  EXPECT_THAT(failure(KILN_UNEXPECTED, build("sm_86", {plain})), HasSubstr("callback"));
}

TEST_F(CInterface, WarmsWithProgressAndListsWhatIsSkippedOrMissing) {
  const Owned<kiln_device> kepler = target("sm_35");
  const Owned<kiln_device> ampere = target("sm_86");
  const std::array devices{kepler.get(), ampere.get()};
  const kiln_candidates kernels{&plain, 1};
  std::string last;
  kiln_warm_request request{};
  request.devices = devices.data();
  request.device_count = devices.size();
  request.kernels = &kernels;
  request.kernel_count = 1;
  request.progress_context = &last;
  request.progress = [](void* context, size_t done, size_t total, const char* name) {
    *static_cast<std::string*>(context) = text::cat(done, " of ", total, ": ", name);
  };

  kiln_warmup* warmup = nullptr;
  kiln_warm_result result{};
  ASSERT_EQ(kiln_warmup_create(&request, &warmup), KILN_OK);
  ASSERT_EQ(kiln_warmup_wait(warmup, &result), KILN_OK);
  EXPECT_EQ(last, "1 of 1: plain");
  EXPECT_EQ(result.compiled, 1);
  EXPECT_EQ(result.lowest_driver, 580);
  ASSERT_EQ(result.skipped_count, 1);
  EXPECT_STREQ(result.skipped[0].name, "sm_35");
  kiln_warmup_destroy(warmup);

  request.check = true;
  ASSERT_EQ(kiln_warmup_create(&request, &warmup), KILN_OK);
  ASSERT_EQ(kiln_warmup_wait(warmup, &result), KILN_OK);
  EXPECT_EQ(result.cached, 1);
  ASSERT_EQ(result.missing_count, 1);
  EXPECT_THAT(result.missing[0], AllOf(HasSubstr("sm_35"), HasSubstr("plain")));
  kiln_warmup_destroy(warmup);
}

TEST(CFormats, AreThoseOfTheCppApi) {
  EXPECT_THAT((std::array<kiln_type, 30>{KILN_F8_E4M3, KILN_F32,    KILN_F16,    KILN_Q4_0,  KILN_Q4_1,    KILN_Q5_0,
                                         KILN_Q5_1,    KILN_Q8_0,   KILN_Q2_K,   KILN_Q3_K,  KILN_Q4_K,    KILN_Q5_K,
                                         KILN_Q6_K,    KILN_IQ4_NL, KILN_IQ4_XS, KILN_BF16,  KILN_MXFP4,   KILN_NVFP4,
                                         KILN_IQ2_XXS, KILN_TQ1_0,  KILN_IQ2_XS, KILN_IQ2_S, KILN_IQ3_XXS, KILN_IQ3_S,
                                         KILN_IQ1_S,   KILN_IQ1_M,  KILN_Q1_0,   KILN_Q2_0,  KILN_TQ2_0,   KILN_Q8_K}),
              testing::UnorderedElementsAreArray([] {
                std::vector<kiln_type> numbers;
                for (const Format format : formats()) numbers.push_back(static_cast<kiln_type>(format));
                return numbers;
              }()));

  kiln_type format = 0;
  std::size_t bytes = 0;
  ASSERT_EQ(kiln_parse_format("Q4_K", &format), KILN_OK);
  ASSERT_EQ(kiln_row_bytes(format, 512, &bytes), KILN_OK);
  EXPECT_EQ(bytes, 288);
  EXPECT_THAT(failure(KILN_INVALID_ARGUMENT, kiln_row_bytes(99, 512, &bytes)), HasSubstr("99"));

  const std::uint16_t half = 0xC000;
  float value = 0;
  ASSERT_EQ(kiln_decode(KILN_F16, &half, sizeof half, &value, 1), KILN_OK);
  EXPECT_EQ(value, -2);

  const std::array<std::int64_t, 2> sizes{64, 3};
  kiln_tensor tensor{};
  ASSERT_EQ(kiln_dense(&value, KILN_Q8_0, sizes.data(), sizes.size(), &tensor), KILN_OK);
  EXPECT_THAT(tensor.sizes, ElementsAre(64, 3, 1, 1));
  EXPECT_THAT(tensor.strides, ElementsAre(34, 68, 204, 204));
}

TEST_F(CInterface, GivesSiblingsResourcesPtxAndAnUntunedChoiceForAProfile) {
  const auto device = target("sm_86");
  plain.source =
      "__global__ void one() {} __global__ void two(int* p) { __shared__ int s[64]; s[*p] = 1; *p = s[p[1]]; }";
  kiln_kernel *all = nullptr, *two = nullptr, *ptx = nullptr, *chosen = nullptr;
  ASSERT_EQ(kiln_kernel_create(device.get(), &plain, 1, &all), KILN_OK) << kiln_last_error();
  ASSERT_EQ(kiln_kernel_sibling(all, "two", &two), KILN_OK) << kiln_last_error();
  kiln_kernel_destroy(all);
  kiln_resources resources{};
  EXPECT_EQ(kiln_kernel_resources(two, &resources), KILN_OK);
  EXPECT_EQ(resources.static_shared_bytes, 256);

#ifndef _MSC_VER
  const char* types = nullptr;
  EXPECT_EQ(kiln_kernel_parameters(two, &types), KILN_OK);
  EXPECT_STREQ(types, "int*");
#endif

  void* address = nullptr;
  CUfunc_st* function = nullptr;
  int32_t blocks = 0;
  const kiln_launch launch{};
  failure(KILN_NO_DEVICE, kiln_kernel_global(two, "table", &address, nullptr));
  failure(KILN_NO_DEVICE, kiln_kernel_function(two, &function));
  failure(KILN_NO_DEVICE, kiln_kernel_occupancy(two, 32, -1, &blocks));
  EXPECT_THAT(failure(KILN_INVALID_ARGUMENT, kiln_kernel_launch_grouped(two, &launch, nullptr, nullptr, nullptr, 0)),
              HasSubstr("grouping"));

  ASSERT_EQ(kiln_kernel_create_ptx(device.get(), &plain, &ptx), KILN_OK) << kiln_last_error();
  kiln_kernel_describe(ptx, &info);
  EXPECT_STREQ(info.target, "compute_86");
  const auto never = [](void*, const kiln_kernel*) -> kiln_status { return KILN_LAUNCH_FAILED; };
  EXPECT_EQ(kiln_kernel_create_fastest(device.get(), &plain, 1, "", nullptr, never, nullptr, &chosen), KILN_OK);
  for (kiln_kernel* made : {two, ptx, chosen}) kiln_kernel_destroy(made);
}

}  // namespace
}  // namespace kiln
