#include "jit/fixture.hpp"

namespace kiln::test {
namespace {

Candidate enrolled(const std::string& source) {
  return {.source = "#include <kiln/pdl.cuh>\n#define WAIT kiln::wait_for_previous_kernel()\n" + source,
          .entry = "run",
          .pdl = true};
}

class PdlCheck : public FakeMachine, public ::testing::WithParamInterface<std::pair<const char*, const char*>> {
 protected:
  void build(const Candidate& candidate) {
    install({GetParam().first});
    (void)start().target(GetParam().second).kernel(candidate);
  }
  std::string refusal(const Candidate& candidate) {
    return error_of(ErrorCode::compile_failed, [&] { build(candidate); });
  }
};

TEST_P(PdlCheck, CatchesEachRacingForm) {
  for (
      const char* source : {
          "__global__ void run(const float* __restrict__ x, float* __restrict__ y) { WAIT; *y = *x; }",
          "__device__ void copy(const float* __restrict__ x, float* __restrict__ y) { y[threadIdx.x] = x[threadIdx.x]; "
          "}"
          "__global__ void run(const float* __restrict__ x, float* y) { WAIT; copy(x, y); }",
          "__global__ void run(const float* x, float* y) { WAIT; *y = __ldg(x); }",
          R"(__global__ void run(float* x) { WAIT; asm volatile("ld.global.nc.f32 %0, [%1];" : "=f"(x[1]) : "l"(x)); })",
          R"(__global__ void run(float* x) { WAIT; asm volatile("{\n.reg .pred p; setp.ne.u64 p, %1, 0; @p ld.global.nc.L2::128B.f32 %0, [%1];\n}" : "=f"(x[1]) : "l"(x)); })",
          "__device__ __noinline__ float get(const float* x) { return __ldg(x); }"
          "__global__ void run(const float* x, float* y) { WAIT; *y = get(x); }",
          "__global__ void run(const float* x, float* y) { WAIT; *y = sinf(__ldg(x)); }",
          "__global__ void run(const float* x, float* y) { WAIT; *y = __ldg(x + int(sinf(*y) * 9)) + "
          "kiln::load_constant(x); }",
      }) {
    EXPECT_THAT(refusal(enrolled(source)), AllOf(HasSubstr("ld.global.nc"), HasSubstr("load_constant"))) << source;
  }
}

TEST_P(PdlCheck, AllowsPlainLoadsMarkedLoadsAndTheTablesOfTheMathsLibrary) {
  for (const char* source : {
           "__global__ void run(const float* x, float* y) { WAIT; y[threadIdx.x] = x[threadIdx.x]; }",
           "__global__ void run(const float4* w, const uint2* v, const int* u, float* y) {"
           "  const float sum = kiln::load_constant(w).y + kiln::load_constant(v).x + kiln::load_constant(u); WAIT; *y "
           "= sum; }",
           "__global__ void run(float* y) { WAIT; for (int i = 0; i < y[9]; ++i) y[i] = sinf(y[i]) + cosf(y[2]) + "
           "tanf(y[3]); }",
           "__global__ void run(double* y) { WAIT; *y = sin(*y) + cos(y[1]); }",
           "__device__ __noinline__ void wait() { WAIT; } __global__ void run(int* y) { wait(); ++*y; }",
           "__global__ void other(const int* x, int* y) { *y = __ldg(x); } __global__ void run(int* y) { WAIT; ++*y; }",
       }) {
    EXPECT_NO_THROW(build(enrolled(source))) << source;
  }
}

TEST_P(PdlCheck, RefusesAKernelThatNeverWaits) {
  EXPECT_THAT(refusal(enrolled("__global__ void other() { WAIT; } __global__ void run(int* y) { ++*y; }")),
              HasSubstr("never waits"));
}

TEST_P(PdlCheck, RefusesAKernelThatWaitsButIsNotEnrolled) {
  EXPECT_THAT(refusal({.source = R"(__global__ void run() { asm volatile("griddepcontrol.wait;"); })"}),
              HasSubstr("not enrolled"));
}

INSTANTIATE_TEST_SUITE_P(Compilers, PdlCheck,
                         ::testing::Values(std::pair{"11.8", "sm_90"}, std::pair{"12.8", "sm_90"},
                                           std::pair{"13.0", "sm_90"}, std::pair{"13.0", "sm_120"}),
                         [](const auto& run) {
                           return cat("nvrtc", std::string_view(run.param.first, 2), "_", run.param.second);
                         });

using Pdl = FakeMachine;

TEST_F(Pdl, TheWaitAndTheLaunchAttributeGoTogetherAndFollowTheTarget) {
  const auto& machine = plug_in({kH100, kRtx3090});
  const auto launches_with_pdl = [&](int device, bool expected) {
    Candidate candidate = enrolled("static_assert(KILN_PDL == EXPECTED); __global__ void run() { WAIT; }");
    candidate.definitions["EXPECTED"] = expected ? "1" : "0";
    candidate.shared_bytes = 1024;
    start().device(device).kernel(candidate).launch({});
    EXPECT_EQ(machine.launches.back().pdl, expected);
    EXPECT_EQ(machine.launches.back().carveout, expected ? 100 : -1);
  };
  launches_with_pdl(0, true);
  launches_with_pdl(0, true);  // from the cache
  launches_with_pdl(1, false);
  options.target = "sm_80";
  launches_with_pdl(0, false);
  options.target = "";
  options.pdl = false;
  launches_with_pdl(0, false);
}

}  // namespace
}  // namespace kiln::test
