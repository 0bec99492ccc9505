// What kiln adds to a kernel: a hit in the disk cache, and a warm launch beside the driver's bare call.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "jit/engine.hpp"
#include "kiln/kiln.hpp"
#include "times.hpp"

namespace {

using kiln::Candidate;

constexpr int kKernels = 40;

/// Long enough to give a cubin like a tuned kernel's, some tens of KiB.
Candidate numbered_kernel(int number, bool pdl = false) {
  return {.source = R"(#include <kiln/pdl.cuh>
            __global__ void run(float* y, int n) {
              kiln::wait_for_previous_kernel();
              if (n == 0) return;
              float value = *y;
              #pragma unroll
              for (int i = 0; i < 2000; ++i) value = value * value + float(i + NUMBER);
              *y = value;
            })",
          .definitions = {{"NUMBER", std::to_string(number)}},
          .pdl = pdl};
}

kiln::Device device_of(const kiln::Runtime& runtime) {
  return runtime.device_count() > 0 ? runtime.device(0) : runtime.target("sm_90");
}

void time_disk_hits(const kiln::Options& options) {
  kiln::WarmRequest request{.devices = {device_of(kiln::Runtime(options))}};
  for (int i = 0; i < kKernels; ++i) request.kernels.push_back({numbered_kernel(i)});
  const kiln::WarmResult warmed = kiln::Warmup(request).wait();

  kiln::Options cached_only = options;
  cached_only.compile = false;
  const kiln::Device device = device_of(kiln::Runtime(cached_only));
  const auto engine = kiln::jit::Engine::of(device);
  if (engine->has_gpu()) (void)engine->enter();  // a context is not the cache's cost
  std::vector<double> times;
  times.reserve(kKernels);
  for (const auto& candidates : request.kernels)
    times.push_back(microseconds([&] { (void)device.kernel(candidates); }));
  std::printf("disk hit of a %zu KiB cubin, %s: median %.0f us, slowest %.0f us\n", warmed.bytes / kKernels >> 10,
              engine->has_gpu() ? "loaded" : "not loaded (no GPU)", median(times), std::ranges::max(times));
}

void time_launches(const kiln::Device& device) {
  constexpr int launches = 200;  // too few to fill the driver's queue
  const auto engine = kiln::jit::Engine::of(device);
  const kiln::cuda::OwnedStream stream(engine->gpu());
  const kiln::Kernel plain = device.kernel(numbered_kernel(0));
  const kiln::Kernel with_pdl = device.kernel(numbered_kernel(0, true));
  CUfunction function = plain.function();
  const kiln::cuda::Driver& driver = engine->driver();
  float* y = nullptr;
  int n = 0;
  std::array<void*, 2> arguments{&y, &n};

  const auto each = [&](const auto& launch) {
    stream.synchronize();
    return microseconds([&] {
             for (int i = 0; i < launches; ++i) launch();
           }) /
           launches;
  };
  std::array<std::vector<double>, 4> times;
  for (int round = 0; round < 101; ++round) {
    times[3].push_back(each([&] { plain.launch({.stream = stream.get()}, y, n); }));
    const auto scope = engine->enter();
    times[0].push_back(
        each([&] { driver.launch(function, 1, 1, 1, 1, 1, 1, 0, stream.get(), arguments.data(), nullptr); }));
    times[1].push_back(each([&] { plain.launch({.stream = stream.get()}, y, n); }));
    times[2].push_back(each([&] { with_pdl.launch({.stream = stream.get()}, y, n); }));
  }
  stream.synchronize();
  std::printf(
      "launch on %s, host time: cuLaunchKernel %.2f us, kiln %.2f us, with PDL %.2f us, with no context current %.2f "
      "us\n",
      device.profile().name.c_str(), median(times[0]), median(times[1]), median(times[2]), median(times[3]));
}

}  // namespace

int main() try {
  const auto folder = std::filesystem::temp_directory_path() / ("kiln-bench-" + std::to_string(getpid()));
  const kiln::Options options{.cache_dir = folder};
  time_disk_hits(options);
  if (const kiln::Runtime runtime(options); runtime.device_count() > 0) time_launches(runtime.device(0));
  std::filesystem::remove_all(folder);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
