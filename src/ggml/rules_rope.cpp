// The rules of rotary position embeddings.
#include "ggml/rules.hpp"
#include "ops/rope/rope.hpp"
#include "ops/rows/copy.hpp"

namespace kiln::ggml {
namespace {

void rope(Node& node) {
  constexpr int dimensions = 1, mode = 2, original_context = 4, base = 5, frequency_scale = 6, yarn_factor = 7,
                attention_factor = 8, beta_fast = 9, beta_slow = 10, sections = 11, offset = 15;
  constexpr int adjacent = 0, neox = 2;
  require(node.integer(mode) == adjacent || node.integer(mode) == neox, "in several sections");
  node.ignore_parameters({sections, sections + 1, sections + 2, sections + 3});
  const Tensor x = node.source(0);
  ops::Rope rope{{.positions = node.source(1),
                  .dimensions = node.integer(dimensions),
                  .offset = node.integer(offset),
                  .neox = node.integer(mode) == neox,
                  .base = node.real(base),
                  .frequency_factors = node.source(2),
                  .frequency_scale = node.real(frequency_scale),
                  .attention_factor = node.real(attention_factor),
                  .yarn_factor = node.real(yarn_factor),
                  .original_context = node.integer(original_context),
                  .beta_fast = node.real(beta_fast),
                  .beta_slow = node.real(beta_slow)}};
  // llama.cpp asks for this when it chooses a place for the frequency factors.
  if (rope.dimensions == 0) return node.emit(ops::Copy{node.result(), x});
  rope.parts = {{node.result(), x}};
  node.emit(std::move(rope));
}

}  // namespace

Rules rope_rules() {
  return {
      {"ROPE", rope},
  };
}

}  // namespace kiln::ggml
