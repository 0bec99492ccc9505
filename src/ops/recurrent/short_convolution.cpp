#include "ops/recurrent/short_convolution.hpp"

#include "ops/strided.hpp"
#include "platform/text.hpp"

namespace kiln::ops {

using Arguments = view::ShortConvolutionArguments;
using std::int64_t;

std::string ShortConvolution::name() const {
  return text::cat(if_given(history.table, "history+"), "short_convolution", if_given(bias, "+bias"),
                   silu ? "+silu" : "");
}

void ShortConvolution::list_inputs(Operands& operands) const {
  operands.reads({&x, &weights, &bias});
  history.list(operands);
}

void ShortConvolution::list(Operands& operands) const {
  operands.writes(y);
  list_inputs(operands);
}

void ShortConvolution::check() const {
  const Check check("short_convolution");
  const auto [channels, tokens, sequences, outer] = y.sizes;
  const int64_t taps = weights.sizes[0];
  const bool has_history = given(history.table);
  if (taps < 1 || taps > (has_history ? Arguments::kHeldWidth : Arguments::kStagedWidth) || sequences > 65535)
    check.fail("it takes from 1 to 16 taps, or up to 4 with a history, and up to 65535 sequences");
  check.f32("y", y, {channels, tokens, sequences, 1});
  check.f32("x", x, {channels, has_history ? tokens : tokens + taps - 1, sequences, 1});
  check.f32("the weights", weights, {taps, channels, 1, 1});
  if (given(bias)) check.f32("the bias", bias, {channels, 1, 1, 1});
  if (has_history) history.check(check, (taps - 1) * channels, sequences);
  (void)check.count("tiles", {gpu::ceil_div<int64_t>(channels, Arguments::kThreads), tokens});
}

Arguments ShortConvolution::arguments(Planner& planner) const {
  return {strided(y),
          strided(x),
          strided(weights),
          strided(bias),
          history.plan(planner),
          view::Radix::of(gpu::ceil_div<int64_t>(y.sizes[0], Arguments::kThreads)),
          silu};
}

void ShortConvolution::plan(Planner& planner) const {
  if (is_empty(y)) return;
  const bool along_tokens = !given(history.table) && x.strides[1] < x.strides[0] && y.sizes[1] > Arguments::kHeldTokens;
  const bool staged = along_tokens || weights.sizes[0] > Arguments::kHeldWidth;
  const Arguments a = arguments(planner);
  const auto tiles = gpu::ceil_div<int64_t>(y.sizes[1], staged ? Arguments::kStagedTokens : Arguments::kHeldTokens);
  planner.launch(staged ? view::kStagedConvolution : view::kHeldConvolution,
                 {.grid = Dim3(tiles * a.channel_tiles.size, y.sizes[2]), .block = Arguments::kThreads}, a);
}

}  // namespace kiln::ops
