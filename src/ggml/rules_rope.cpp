// The rules of rotary position embeddings.
#include "ggml/rules.hpp"
#include "ops/rope/rope.hpp"
#include "ops/rows/copy.hpp"

namespace kiln::ggml {
namespace {

using ops::Sectioning;

template <bool Backwards>
void rope(Node& node) {
  constexpr int dimensions = 1, mode = 2, keeps_fractions = 3, original_context = 4, base = 5, frequency_scale = 6,
                yarn_factor = 7, attention_factor = 8, beta_fast = 9, beta_slow = 10, sections = 11, offset = 15;
  constexpr int adjacent = 0, neox = 2, in_sections = 8, of_vision = 24, interleaved = 40;
  const int kind = node.integer(mode);
  require(std::ranges::count(std::array{adjacent, neox, in_sections, of_vision, interleaved}, kind) > 0,
          "in an unknown mode");
  const Tensor x = node.source(0);
  ops::Rope rope{{.positions = node.source(1),
                  .dimensions = node.integer(dimensions),
                  .offset = node.integer(offset),
                  .neox = kind != adjacent,
                  .base = node.real(base),
                  .frequency_factors = node.source(2),
                  .frequency_scale = node.real(frequency_scale),
                  .attention_factor = node.real(attention_factor),
                  .yarn_factor = node.real(yarn_factor),
                  .original_context = node.integer(original_context),
                  .beta_fast = node.real(beta_fast),
                  .beta_slow = node.real(beta_slow)}};
  rope.backwards = Backwards;
  rope.ramp_has_fractions = node.integer(keeps_fractions) != 0;
  rope.sections = {node.integer(sections), node.integer(sections + 1), node.integer(sections + 2),
                   node.integer(sections + 3)};
  rope.sectioning = kind == in_sections   ? Sectioning::consecutive
                    : kind == interleaved ? Sectioning::interleaved
                                          : Sectioning::none;
  if (kind == of_vision) {  // there, ggml counts pairs
    rope.sectioning = Sectioning::restarting;
    rope.dimensions *= 2;
  }
  // llama.cpp asks for this when it chooses a place for the frequency factors.
  if (rope.dimensions == 0) return node.emit(ops::Copy{node.result(), x});
  rope.parts = {{node.result(), x}};
  node.emit(std::move(rope));
}

}  // namespace

Rules rope_rules() {
  return {
      {"ROPE", rope<false>},
      {"ROPE_BACK", rope<true>},
  };
}

}  // namespace kiln::ggml
