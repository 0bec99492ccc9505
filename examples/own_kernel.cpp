// Your own kernel: two candidates, of which each GPU gets the first that it can run.
#include <cstdio>
#include <kiln/kiln.hpp>

constexpr const char* kSource = R"(
template <int Count>
__global__ void dot(int a, int b) {
  int sum = 0;
#if KILN_HAS_DP4A
  sum = __dp4a(a, b, 0);
#else
  for (int i = 0; i < 4; ++i) sum += (signed char)(a >> 8 * i) * (signed char)(b >> 8 * i);
#endif
  printf("the GPU says %d\n", Count * sum);
})";

int main() try {
  const kiln::Runtime runtime;
  const bool has_gpu = runtime.device_count() > 0;
  const kiln::Device device = has_gpu ? runtime.device(0) : runtime.target("sm_86");

  const kiln::Kernel dot = device.kernel({
      {.name = "dp4a", .source = kSource, .entry = "dot<2>", .needs = {kiln::Feature::dp4a}},
      {.name = "portable", .source = kSource, .entry = "dot<2>"},
  });
  std::printf("%s for %s, %s\n", dot.plan().name.c_str(), dot.plan().target.c_str(),
              dot.from_cache() ? "from the cache" : "compiled now");

  if (has_gpu) {
    dot.launch({.grid = 1, .block = 1}, 0x01020304, 0x01010101);
  } else {
    std::puts("there is no GPU, so nothing was run");
  }
} catch (const kiln::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
