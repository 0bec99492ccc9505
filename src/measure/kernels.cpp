#include "measure/kernels.hpp"

#include <array>

#include "jit/engine.hpp"
#include "measure/arguments.cuh"
#include "platform/text.hpp"

namespace kiln::measure {
namespace {

struct Source {
  std::string_view file;
  std::string_view entry;
  int threads;
};

// In the order of Tool.
constexpr std::array<Source, 4> sources{{
    {"read", "read_all", read_threads},
    {"fill", "fill_f16", block_threads},
    {"reference", "reference_matmul", block_threads},
    {"compare", "compare_tokens", block_threads},
}};

struct Loaded {
  explicit Loaded(jit::Engine& engine) {
    for (const auto& ladder : ladders()) kernels.push_back(engine.select(ladder).kernels.front());
  }
  std::vector<Kernel> kernels;
};

}  // namespace

Kernel kernel(const Gpu& gpu, Tool tool) {
  return jit::Engine::of(gpu.device())->extension<Loaded>().kernels[static_cast<std::size_t>(tool)];
}

std::vector<jit::Ladder> ladders() {
  std::vector<jit::Ladder> all;
  for (const auto& [file, entry, threads] : sources) {
    const Candidate candidate{.name = std::string(entry),
                              .source = text::cat("#include \"measure/", file, ".cuh\"\n"),
                              .entry = text::cat("kiln::measure::", entry),
                              .threads = threads};
    all.push_back({.subject = text::cat("the benchmark's ", file, " kernel"),
                   .rungs = {{.name = candidate.name, .kernels = {candidate}}}});
  }
  return all;
}

}  // namespace kiln::measure
