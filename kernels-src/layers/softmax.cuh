// Softmax with a scale, a mask, ALiBi and sinks.
#pragma once

#include "layers/functions.cuh"
#include "layers/team.cuh"

namespace kiln::gpu::view {

KILN_INLINE float alibi_slope(const SoftmaxArguments& args, int head) {
  const float steps = head < args.first_heads ? head + 1.0F : head - args.first_heads + 0.5F;
  return fast_exp2(args.slope_step * steps);
}

template <Access A>
__global__ void __launch_bounds__(kMaxTeam, 1) softmax(const SoftmaxArguments args) {
  allow_next_kernel();
  const int length = team_row() < args.rows ? args.length : 0;
  const auto row = [&](const Operand& operand) { return operand.row(team_row(), length); };
  const Row x_row = row(args.x), mask_row = row(args.mask), sink_row = row(args.sinks), y_row = row(args.y);
  const float slope = alibi_slope(args, args.heads.inner(args.queries.divide(team_row())));
  wait_for_previous_kernel();

  const auto x = hold_row<A>(x_row);
  const auto mask = hold_row<kAnyType<A>>(mask_row);
  const float sink = sink_row.length > 0 ? load_one(sink_row, 0) : minus_infinity();
  // A masked score may come from a cache slot that was never written, and be NaN.
  const auto scores = hold<A>([&](Spot spot) {
    const Quad v = x(spot), m = mask(spot);
    return make_quad(
        [&](int i) { return m.at[i] == minus_infinity() ? m.at[i] : v.at[i] * args.scale + slope * m.at[i]; });
  });

  // Starting from the lowest finite number, a fully masked row gets weights of 0, not NaN.
  float top = fmaxf(sink, -3.402823466e38F), sum = 0;
  each_value<A>(length, scores, [&](float score) { top = fmaxf(top, score); });
  top = team_max<0>(top);
  each_value<A>(length, scores, [&](float score) { sum += fast_exp(score - top); });
  sum = team_sum<1>(sum) + fast_exp(sink - top);
  const float share = sum == 0 ? 0 : fast_reciprocal(sum);

  each_quad<A>(length, [&](Spot spot) {
    const Quad quad = scores(spot);
    store<A>(y_row, spot.column, make_quad([&](int i) { return fast_exp(quad.at[i] - top) * share; }));
  });
}

}  // namespace kiln::gpu::view
