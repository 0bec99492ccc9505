// The C and C++ headers that kiln gives to kernels.
#include <cfloat>
#include <climits>
#include <cmath>

#include "jit/fixture.hpp"
#include "jit/source/standard.hpp"

namespace kiln::test {
namespace {

class StandardHeaders : public FakeMachine {
 protected:
  void compile(const std::string& source, std::vector<std::string> flags = {}) {
    EXPECT_NO_THROW((void)start().target("sm_90").kernel({.source = source, .options = std::move(flags)})) << source;
  }
  std::string compile_error(const std::string& source) {
    return error_of(ErrorCode::compile_failed, [&] { (void)start().target("sm_90").kernel({.source = source}); });
  }
};

/// Asserts that the kernel's value of a macro is the host's.
template <class T>
std::string same_as_host(const char* name, T value) {
  std::array<char, 64> digits{};
  std::snprintf(digits.data(), digits.size(), "%a", static_cast<double>(value));
  const std::string literal =
      std::is_integral_v<T> ? cat("decltype(", name, ")(", static_cast<std::uint64_t>(value), "ULL)") : digits.data();
  return cat("static_assert(", name, " == ", literal, " && sizeof(", name, ") == ", sizeof(T), ", \"", name, "\");\n");
}
#define SAME(name) same_as_host(#name, name)

std::string uses_of_c_headers() {
  return cat(R"(
    #include <assert.h>
    #include <cfloat>
    #include <climits>
    #include <cmath>
    #include <cstddef>
    #include <cstdint>
    #include <cstdio>
    #include <cstdlib>
    #include <cstring>
    #include <stdint.h>
    #include <algorithm>
    #include <cinttypes>
    #include <new>
    struct Pair { std::uint8_t a; int64_t b; };
    static_assert(offsetof(Pair, b) == 8 && sizeof(std::uintptr_t) == sizeof(void*) && UINT64_C(1) << 40 > 0, "");
    static_assert(INFINITY > DBL_MAX && std::max(1, 2) == 2 && INT8_MIN < 0, "");
    static_assert(std::max({1, 3, 2}) == 3 && std::min({2, 1, 3}) == 1 && INT_FAST32_MAX >= INT_LEAST16_MAX, "");
    static_assert(std::to_integer<int>(~std::byte{1} << 1 | std::byte{1}) == 0xfd, "");
    static_assert(sizeof(std::sqrt(1)) == 8 && sizeof(std::sqrt(1.F)) == 4 && sizeof(std::fmax(1.F, 2.F)) == 4, "");
    __global__ void run(float* p, std::size_t n) {
      new (p + 2) float(std::log2(n) + std::pow(2, n) + std::pow(*p, 2.0) + std::fmin(*p, 1));
      std::printf("%" PRId64 " %" PRIx32, int64_t(n), uint32_t(n));
      assert(p != NULL);
      std::memcpy(p, p + 1, n);
      std::printf("%f\n", std::isnan(*p) ? NAN : std::sqrt(std::fabs(*p)) + std::exp(p[1]));
    }
    )",
             SAME(FLT_MAX), SAME(FLT_MIN), SAME(FLT_EPSILON), SAME(FLT_MANT_DIG), SAME(DBL_MAX), SAME(DBL_MIN),
             SAME(DBL_EPSILON), SAME(INT_MIN), SAME(UINT_MAX), SAME(LLONG_MIN), SAME(INT16_MAX), SAME(INT64_MAX),
             SAME(UINT32_MAX), SAME(SIZE_MAX), SAME(M_PI), SAME(M_E), SAME(M_LOG2E), SAME(M_LOG10E), SAME(M_LN2),
             SAME(M_LN10), SAME(M_PI_2), SAME(M_PI_4), SAME(M_1_PI), SAME(M_2_PI), SAME(M_2_SQRTPI), SAME(M_SQRT2),
             SAME(M_SQRT1_2));
}

TEST_F(StandardHeaders, ThoseOfCNeedNoToolkit) {
  for (const char* version : {"11.8", "12.8", "13.4"}) {
    install({version});
    options.cache_dir = scratch / version;
    compile(uses_of_c_headers());
  }
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(StandardHeaders, AgreeWithLibcudacxxInEitherOrder) {
  const std::string toolkits = "#include <cuda/std/limits>\n#include <cuda/std/cstddef>\n#include <cuda_fp16.h>\n";
  compile(toolkits + uses_of_c_headers());
  compile(uses_of_c_headers() + toolkits);
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(StandardHeaders, AllCompileTogetherAndHaveTheirNamesInStd) {
  std::string source;
  for (const auto& [name, text] : jit::standard_headers()) source += cat("#include <", name, ">\n");
  compile(source + R"(
    struct Own {};
    template <> class std::numeric_limits<Own> {};
    template <class T> __device__ T lowest() { static_assert(std::is_arithmetic_v<T>); return std::numeric_limits<T>::lowest(); }
    __global__ void run(float* p, std::uint32_t n, std::size_t m) {
      std::array<float, 2> both{lowest<float>(), std::sqrt(*p)};
      auto [first, second] = std::make_tuple(std::move(both[0]), std::get<1>(both));
      std::swap(first, second);
      p[n] = std::min(first, second) + std::pair<int, int>(1, m).second;
    })");
  EXPECT_THAT(warnings, IsEmpty());
}

TEST_F(StandardHeaders, ThoseOfCLeaveTheNameByteFree) {
  compile("#include <stdio.h>\nusing namespace std;\ntypedef unsigned char byte;\n__global__ void run(byte*) {}");
}

TEST_F(StandardHeaders, TheUsersOwnComeFirst) {
  write(scratch / "stdint.h", "#include_next <stdint.h>\nconstexpr uint32_t mine = 1;");
  compile("#include <stdint.h>\nstatic_assert(mine == 1);" + kEmptyKernel, {cat("-I", scratch.path())});
}

TEST_F(StandardHeaders, AKernelCanTakeATensorMap) {
  compile(
      "#include <cuda.h>\n__global__ void run(const __grid_constant__ CUtensorMap map, const void** p) { *p = &map; }");
}

TEST_F(StandardHeaders, WhatOnlyAHostCanDoGetsItsRemedy) {
  EXPECT_THAT(compile_error("#include <vector>"),
              AllOf(HasSubstr("<vector> is for the host"), HasSubstr("__CUDACC_RTC__")));
  EXPECT_THAT(compile_error("int main() {}"), AllOf(HasSubstr("__CUDACC_RTC__"), HasSubstr("-default-device")));
  const std::string both = "#include <cmath>\n#include <type_traits>\nusing namespace std;\n";
  EXPECT_THAT(compile_error(both + "__global__ void run(float* p) { *p = sqrt(*p); }"), HasSubstr("Write std::"));
  install({"12.8"});
  EXPECT_THAT(compile_error("#include <type_traits>"), AllOf(HasSubstr("libcu++"), HasSubstr("not installed")));
  install({"11.8"});
  EXPECT_THAT(compile_error("__global__ void run(float* p, int n) { *p = pow(*p, n); }"), HasSubstr("int exponent"));
}

}  // namespace
}  // namespace kiln::test
