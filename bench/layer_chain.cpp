// What programmatic dependent launch gains on a whole decoder layer of Llama-3-8B's shape, inside a CUDA graph.
#include "measure/layer_chain.hpp"

#include <cstdio>

#include "measure/timing.hpp"

namespace {

using namespace kiln;

/// Four layers hold 490 MB of weights, so none is found in the L2 cache.
double microseconds_a_layer(const measure::Gpu& gpu, const measure::LayerSizes& sizes) {
  constexpr int kLayers = 4;
  const measure::LayerChain chain(gpu, sizes, kLayers);
  return measure::time_chain(gpu, 8 * kLayers, [&](int layer) { chain.run(layer); });
}

}  // namespace

int main() try {
  const measure::Gpu without(Runtime({.pdl = false}).device(0));
  const measure::Gpu with(Runtime({.pdl = true}).device(0));
  std::printf("%s, us a layer\n%6s %6s %8s %11s %8s %8s\n", with.device().profile().name.c_str(), "tokens", "keys",
              "kernels", "without PDL", "with", "saved");
  for (const measure::LayerSizes& sizes :
       {measure::LayerSizes{}, {.keys = 4096}, {.tokens = 8}, {.keys = 512, .tokens = 512}, {.fused = false}}) {
    const double plain = microseconds_a_layer(without, sizes);
    const double overlapped = microseconds_a_layer(with, sizes);
    std::printf("%6d %6d %8s %11.1f %8.1f %7.0f%%\n", static_cast<int>(sizes.tokens), static_cast<int>(sizes.keys),
                sizes.fused ? "fused" : "separate", plain, overlapped, 100 * (1 - overlapped / plain));
    std::fflush(stdout);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
