// A first run that does not wait: the built-in kernels compile in the background, and the one needed now goes first.
#include <cstdio>
#include <kiln/kiln.hpp>

int main() try {
  const kiln::Runtime runtime;
  const kiln::Device device = runtime.device_count() > 0 ? runtime.device(0) : runtime.target("sm_86");

  kiln::Warmup warmup({.devices = {device},
                       .weights = {{.format = kiln::Format::q4_k}},
                       .progress = [](const kiln::WarmProgress& progress) {
                         std::printf("warmed %zu of %zu: %s\n", progress.done, progress.total, progress.kernel.c_str());
                       }});

  const kiln::Kernel urgent = device.kernel({.source = "__global__ void twice(float* x) { x[threadIdx.x] *= 2; }"});
  std::printf("the kernel that is needed now is ready for %s\n", urgent.plan().target.c_str());

  const kiln::WarmResult result = warmup.wait();
  std::printf("%zu compiled in the background, %zu already cached\n", result.compiled, result.cached);
} catch (const kiln::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
