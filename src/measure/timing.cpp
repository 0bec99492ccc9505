#include "measure/timing.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "jit/engine.hpp"
#include "measure/arguments.cuh"
#include "measure/kernels.hpp"

namespace kiln::measure {
namespace {

constexpr double seconds_a_graph = 1e-3;
constexpr double seconds_a_measurement = 5e-3;

int times_to_fill(double seconds, double seconds_each, int least, int most) {
  return static_cast<int>(std::clamp<double>(std::ceil(seconds / std::max(seconds_each, 1e-9)), least, most));
}

/// Seconds of each run. They are queued back to back behind one that is not timed, so none waits for the host.
std::vector<double> time_runs(const cuda::GpuPtr& gpu, Stream stream, int runs, const std::function<void()>& run) {
  std::vector<cuda::Event> ends;
  for (int i = 0; i <= runs; ++i) ends.emplace_back(gpu);
  for (const auto& end : ends) {
    run();
    end.record(stream);
  }
  std::vector<double> seconds(runs);
  for (int i = 0; i < runs; ++i) seconds[i] = ends[i + 1].seconds_since(ends[i]);
  return seconds;
}

}  // namespace

int rotation_length(std::size_t bytes) { return times_to_fill(rotation_bytes, static_cast<double>(bytes), 1, 4096); }

double time_launches(const cuda::GpuPtr& gpu, Stream stream, int length, const std::function<void(int)>& launch) {
  constexpr int runs = 3, least_links = 4;
  const int links = std::max(length, least_links);
  auto seconds = time_runs(gpu, stream, runs, [&] {
    for (int link = 0; link < links; ++link) launch(link % length);
  });
  std::ranges::sort(seconds);
  return seconds[runs / 2] * 1e6 / links;
}

double time_chain(const Gpu& gpu, int length, const std::function<void(int)>& launch) {
  if (length < 1) throw Error(ErrorCode::invalid_argument, "a chain needs one link at least");
  const cuda::GpuPtr& device = jit::Engine::of(gpu.device())->gpu();
  const double chain_estimate = time_runs(device, gpu.stream(), 1, [&] { launch(0); }).front() * length;

  const int repeats = times_to_fill(seconds_a_graph, chain_estimate, 1, std::max(256 / length, 1));
  const cuda::Graph graph(device, gpu.stream(), [&] {
    for (int link = 0; link < repeats * length; ++link) launch(link % length);
  });
  const int replays = times_to_fill(seconds_a_measurement, chain_estimate * repeats, 3, 15) | 1;
  auto seconds = time_runs(device, gpu.stream(), replays, [&] { graph.launch(gpu.stream()); });
  std::sort(seconds.begin(), seconds.end());
  return seconds[replays / 2] * 1e6 / (repeats * length);
}

double read_bandwidth(const Gpu& gpu) {
  constexpr long long bytes = 1'000'000'000;
  const Array<std::byte> data(gpu, bytes);
  const Array<unsigned> sink(gpu, 1);
  const Kernel read = kernel(gpu, Tool::read);
  // GPUs differ in how many blocks it takes to fill their memory's queues, and the limit is the best of them.
  double fastest = HUGE_VAL;
  for (const unsigned blocks_an_sm : {1, 2, 4}) {
    const Launch config{
        .grid = blocks_an_sm * gpu.device().profile().multiprocessors, .block = read_threads, .stream = gpu.stream()};
    const auto launch = [&](int /*link*/) { read.launch(config, data.data(), bytes / 16, 1U, sink.data()); };
    fastest = std::min(fastest, time_chain(gpu, 1, launch));
  }
  return bytes / fastest * 1e6;
}

}  // namespace kiln::measure
