#include "ops/recurrent/delta_layer.hpp"

#include "ops/strided.hpp"

namespace kiln::ops {
namespace {

using Arguments = view::DeltaLayerArguments;
constexpr std::int64_t size = Arguments::kSize;

std::int64_t key_heads_of(const DeltaLayer& layer) {
  return (layer.convolution.y.sizes[0] / size - layer.y.sizes[1]) / 2;
}

}  // namespace

void DeltaLayer::list(Operands& operands) const {
  operands.apart(y, {&z, &alpha, &beta, &alpha_bias, &decay, &norm_weight});
  convolution.list_inputs(operands);
  states.list(operands);
}

void DeltaLayer::check() const {
  const Check check("delta_layer");
  const auto [channels, heads, tokens, sequences] = y.sizes;
  const std::int64_t key_heads = key_heads_of(*this);
  if (is_empty(y) || tokens > Arguments::kMostTokens || key_heads < 1 || heads % key_heads != 0 ||
      std::cmp_greater(key_heads * sequences, Scratch::flag_count)) {
    check.fail("it takes from 1 to 8 tokens, and up to 16384 heads of k, which divide those of v");
  }
  convolution.check();
  check.shape("the convolution", convolution.y, {(2 * key_heads + heads) * size, tokens, sequences, 1});
  check.f32("y", y, {size, heads, tokens, sequences});
  check.f32("z", z, y.sizes);
  check.f32("alpha", alpha, {heads, tokens, sequences, 1});
  check.f32("beta", beta, alpha.sizes);
  check.f32("alpha's bias", alpha_bias, {heads, 1, 1, 1});
  check.f32("the decay", decay, {heads, 1, 1, 1});
  check.f32("the norm's weight", norm_weight, {size, 1, 1, 1});
  states.check(check, size * size * heads, sequences);
  if (!given(convolution.history.table) || !states.are_aligned())
    check.fail("it needs a history, and states that are aligned to 16 bytes");
}

void DeltaLayer::plan(Planner& planner) const {
  const auto key_heads = static_cast<int>(key_heads_of(*this));
  const Scratch scratch = planner.scratch();
  const Arguments arguments{.convolution = convolution.arguments(planner),
                            .y = strided(y),
                            .z = strided(z),
                            .norm_weight = strided(norm_weight),
                            .alpha = strided(alpha),
                            .alpha_bias = strided(alpha_bias),
                            .decay = strided(decay),
                            .beta = strided(beta),
                            .states = states.plan(planner),
                            .readers = scratch.flags(),
                            .key_heads = key_heads,
                            .group = static_cast<int>(y.sizes[1] / key_heads),
                            .length_norm = length_norm,
                            .scale = scale,
                            .epsilon = epsilon};
  planner.launch(view::kDeltaLayer, {.grid = Dim3(y.sizes[1], y.sizes[3]), .block = Arguments::kThreads}, arguments);
}

}  // namespace kiln::ops
