// A user's program, for the tests that need a fresh process: `jit_client TARGET FILE`, `jit_client gpu FILE`,
// `jit_client compilers`, or `jit_client warm`, which exits in the middle of a warm-up.
#include <fstream>
#include <iostream>
#include <iterator>
#include <kiln/kiln.hpp>
#include <optional>
#include <thread>

namespace {

// Made before the driver starts, and so destroyed after it has shut down.
std::optional<kiln::Runtime> runtime;
std::optional<kiln::Kernel> kernel;
std::optional<kiln::Warmup> warmup;

bool nvrtc_is_loaded() {
  std::ifstream maps("/proc/self/maps");
  return std::string(std::istreambuf_iterator<char>(maps), {}).find("libnvrtc") != std::string::npos;
}

}  // namespace

int main(int count, char** words) try {
  const std::vector<std::string> arguments(words + 1, words + count);
  runtime.emplace();
  if (arguments.at(0) == "compilers") {
    for (const auto& compiler : kiln::diagnose(*runtime).compilers) std::cout << compiler.file.string() << '\n';
    return 0;
  }
  if (arguments.at(0) == "warm") {
    warmup.emplace(kiln::WarmRequest{.devices = {runtime->target("sm_90")}, .jobs = 2});
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    return 0;
  }
  const bool on_gpu = arguments.at(0) == "gpu";
  kernel = (on_gpu ? runtime->device(0) : runtime->target(arguments.at(0)))
               .kernel({
                   {.file = arguments.at(1), .needs = {kiln::Feature::wgmma}},
                   {.file = arguments.at(1)},
               });
  if (on_gpu) kernel->launch({});
  std::cout << kernel->plan().target << (kernel->from_cache() ? " cached" : " compiled") << " by " << kernel->compiler()
            << (nvrtc_is_loaded() ? " with" : " without") << " NVRTC\n";
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
