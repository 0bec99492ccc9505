#include "ops/linear/streams.hpp"

#include "linear/streams.cuh"
#include "ops/strided.hpp"

namespace kiln::ops {
namespace {

view::Radix blocks_of_a_token(const Tensor& y) {
  return view::Radix::of(gpu::ceil_div<std::int64_t>(y.sizes[0], view::kStreamThreads));
}

Launch launch_of(const Check& check, const Tensor& streams) {
  return {.grid = Dim3(check.count("blocks", {blocks_of_a_token(streams).size, streams.sizes[2]})),
          .block = view::kStreamThreads};
}

}  // namespace

void MergeStreams::check() const {
  const Check check("merge_streams");
  const auto [columns, streams, tokens, outer] = x.sizes;
  check.f32("x", x, {columns, streams, tokens, 1});
  check.f32("y", y, {columns, tokens, 1, 1});
  check.f32("the weights", weights, gated ? x.sizes : Sizes{streams, tokens, 1, 1});
  if (!is_empty(y)) (void)launch_of(check, x);
}

void MergeStreams::plan(Planner& planner) const {
  if (is_empty(y)) return;
  planner.launch(view::kMergeStreams, launch_of(Check("merge_streams"), x),
                 view::MergeArguments{strided(y), strided(x), strided(weights), blocks_of_a_token(y), scale, gated});
}

void SpreadToStreams::check() const {
  const Check check("spread_to_streams");
  const auto [columns, count, tokens, outer] = y.sizes;
  check.f32("y", y, {columns, count, tokens, 1});
  check.f32("x", x, {columns, tokens, 1, 1});
  check.f32("the streams", streams, y.sizes);
  check.f32("the gains", gains, {count, tokens, 1, 1});
  if (given(mixing)) check.f32("the mixing", mixing, {count, count, tokens, 1});
  if (!is_empty(y)) (void)launch_of(check, y);
}

void SpreadToStreams::plan(Planner& planner) const {
  if (is_empty(y)) return;
  planner.launch(view::kSpreadToStreams, launch_of(Check("spread_to_streams"), y),
                 view::SpreadArguments{strided(y), strided(x), strided(streams), strided(gains), strided(mixing),
                                       blocks_of_a_token(y)});
}

void BalanceMixing::check() const {
  const Check check("balance_mixing");
  constexpr std::int64_t side = view::BalanceArguments::kStreams;
  check.f32("y", y, {side, side, y.sizes[2], 1});
  check.f32("the logits", logits, {side * side, y.sizes[2], 1, 1});
  check.f32("the scale", scale, {1, 1, 1, 1});
  check.f32("the bias", bias, {side * side, 1, 1, 1});
}

void BalanceMixing::plan(Planner& planner) const {
  if (is_empty(y)) return;
  planner.launch(view::kBalanceMixing,
                 {.grid = Dim3(gpu::ceil_div<std::int64_t>(y.sizes[2], gpu::kWarpSize)), .block = gpu::kWarpSize},
                 view::BalanceArguments{strided(y), strided(logits), strided(scale), strided(bias), epsilon, rounds});
}

}  // namespace kiln::ops
