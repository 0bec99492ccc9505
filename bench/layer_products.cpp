// The products of a Llama-3-8B layer for a prompt, as a graph runs them, beside cuBLAS on f16.
#include <cstdio>
#include <vector>

#include "kiln/layers.hpp"
#include "measure/cublas_bench.hpp"
#include "measure/random.hpp"
#include "measure/timing.hpp"
#include "ops/attention/attention.hpp"
#include "ops/matmul/product.hpp"
#include "ops/planner.hpp"

namespace {

using namespace kiln;
using std::int64_t;
using Steps = std::vector<ops::Operation>;

constexpr int64_t head = 128, heads = 32, kv_heads = 8, width = heads * head, hidden = 14336;
constexpr int layers = 4;  // so that L2 holds no weights from the turn before

struct Layer {
  ops::Matrix qkv, output, gate, up, down;
};

std::vector<Layer> layers_of(const measure::Gpu& gpu, Format format) {
  const std::vector<std::byte> blocks = measure::random_weights({format, hidden, width}, 1);
  const auto matrix = [&](int64_t rows, int64_t columns) {
    const std::span bytes = std::span(blocks).first(rows * row_bytes(format, columns));
    return ops::Matrix{dense(nullptr, format, {columns, rows}),
                       std::make_shared<Weights>(gpu.device(), WeightsShape{format, rows, columns}, bytes)};
  };
  std::vector<Layer> all(layers);
  for (Layer& layer : all) {
    layer = {matrix(width + 2 * kv_heads * head, width), matrix(width, width), matrix(hidden, width),
             matrix(hidden, width), matrix(width, hidden)};
  }
  return all;
}

class Prompt {
 public:
  Prompt(const measure::Gpu& gpu, int64_t tokens)
      : gpu_(gpu),
        tokens_(tokens),
        x_(gpu, measure::random_activations(tokens * width, 1)),
        between_(gpu, tokens * hidden),
        y_(gpu, tokens * hidden),
        cache_(gpu, tokens * kv_heads * head) {
    copy(gpu.device(), cache(), dense(x_.data(), Format::f32, {head, tokens, kv_heads}), gpu.stream());
  }

  /// With its norm.
  [[nodiscard]] ops::Product first(const ops::Matrix& weights, const ops::Matrix& gate = {}) const {
    return {.parts = {{rows(between_, weights.tensor.sizes[1]), weights}},
            .x = rows(y_, width),
            .gate = gate,
            .norm = {.x = rows(x_, width), .weight = dense(x_.data(), Format::f32, {width})}};
  }

  [[nodiscard]] ops::FlashAttention attention() const {
    return {.y = dense(between_.data(), Format::f32, {head, heads, tokens_}),
            .q = dense(x_.data(), Format::f32, {head, tokens_, heads}),
            .k = cache(),
            .v = cache(),
            .scale = 0.1F};
  }

  /// With its residual.
  [[nodiscard]] ops::Product second(const ops::Matrix& weights) const {
    return {.parts = {{rows(y_, width), weights}},
            .x = rows(between_, weights.tensor.sizes[0]),
            .residual = rows(x_, width),
            .owns_x = true};
  }

  [[nodiscard]] double microseconds(const std::vector<Layer>& all,
                                    const std::function<Steps(const Layer&)>& steps_of) const {
    return measure::time_chain(gpu_, layers, [&](int layer) {
      const Steps steps = steps_of(all[layer]);
      ops::Planner planner(*jit::Engine::of(gpu_.device()), gpu_.stream());
      planner.take_as_sole_user();
      for (std::size_t i = 0; i < steps.size(); ++i) planner.plan_step(steps, i);
    });
  }

 private:
  [[nodiscard]] Tensor rows(const measure::Array<float>& values, int64_t length) const {
    return dense(values.data(), Format::f32, {length, tokens_});
  }
  [[nodiscard]] Tensor cache() const { return dense(cache_.data(), Format::f16, {head, tokens_, kv_heads}); }

  const measure::Gpu& gpu_;
  int64_t tokens_;
  measure::Array<float> x_, between_, y_;
  measure::Array<std::uint16_t> cache_;
};

/// A product that reads what the step before has packed takes what it adds to that step's time.
void report(const measure::Gpu& gpu, Format format, const std::vector<Layer>& all, int64_t tokens) {
  const Prompt prompt(gpu, tokens);
  const auto time = [&](const std::function<Steps(const Layer&)>& steps) { return prompt.microseconds(all, steps); };
  const auto print = [&](double own, int64_t rows, int64_t columns) {
    const double library = measure::time_cublas(gpu, rows, columns, tokens).value_or(0);
    std::printf("  %6.1f / %6.1f %3.0f%%", own, library, 100 * library / own);
  };
  std::printf("%-6s %6d", std::string(name(format)).c_str(), static_cast<int>(tokens));
  print(time([&](const Layer& l) { return Steps{prompt.first(l.qkv)}; }), all[0].qkv.tensor.sizes[1], width);
  const double attention = time([&](const Layer& /*l*/) { return Steps{prompt.attention()}; });
  print(time([&](const Layer& l) {
          return Steps{prompt.attention(), prompt.second(l.output)};
        }) - attention,
        width, width);
  const double gated = time([&](const Layer& l) { return Steps{prompt.first(l.up, l.gate)}; });
  const double both = time([&](const Layer& l) { return Steps{prompt.first(l.up, l.gate), prompt.second(l.down)}; });
  print(gated, 2 * hidden, width);
  print(both - gated, width, hidden);
  std::printf("\n");
}

}  // namespace

int main() try {
  const measure::Gpu gpu(Runtime().device(0));
  std::printf("%s: us of kiln / of cuBLAS, and the share of its speed\n%-6s %6s%22s%22s%22s%22s\n",
              gpu.device().profile().name.c_str(), "format", "tokens", "norm, Q, K and V", "output, residual",
              "norm, gate and up", "down, residual");
  for (const Format format : {Format::q4_k, Format::q6_k, Format::q8_0}) {
    const std::vector<Layer> all = layers_of(gpu, format);
    for (const int64_t tokens : {512, 2048}) report(gpu, format, all, tokens);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
