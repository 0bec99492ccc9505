// RMS and layer norm, with the addition before and the weight and bias after.
#pragma once

#include "tile/team.cuh"

namespace kiln::gpu::view {

// Without Extras there is no residual, sum or bias, and more rows fit in the registers.
template <Access A, bool Extras>
__global__ void __launch_bounds__(kMaxHeavyTeam, Extras ? 1 : 2) normalize(const NormArguments args) {
  allow_next_kernel();
  const int length = team_row() < args.rows ? args.length : 0;
  const auto row = [&](const Operand& operand) { return operand.row(team_row(), length); };
  const auto extra = [&](const Operand& operand) { return Extras ? row(operand) : Row{}; };
  const Row x_row = row(args.x), weight_row = row(args.weight), y_row = row(args.y);
  const Row residual_row = extra(args.residual), bias_row = extra(args.bias), sum_row = extra(args.sum);
  wait_for_previous_kernel();

  const auto x = hold_row<A>(x_row), residual = hold_row<A>(residual_row), weight = hold_row<A>(weight_row);
  const auto values = hold<A>([&](Spot spot) {
    const Quad a = x(spot), b = residual(spot);
    return make_quad([&](int i) { return Extras ? a.at[i] + b.at[i] : a.at[i]; });
  });
  const auto bias = hold_row<A>(bias_row);

  // Two passes, as the mean of the squares less the square of the mean would cancel.
  float mean = 0, squares = 0;
  if (args.centered) {
    each_value<A>(length, values, [&](float value) { mean += value; });
    mean = team_sum<0>(mean) / args.length;
  }
  each_value<A>(length, values, [&](float value) { squares += (value - mean) * (value - mean); });
  const float scale = rsqrtf(__fdividef(team_sum<1>(squares), args.length) + args.epsilon);

  each_quad<A>(length, [&](Spot spot) {
    const Quad v = values(spot), w = weight(spot), b = bias(spot);
    store<A>(sum_row, spot.column, v);
    store<A>(y_row, spot.column,
             make_quad([&](int i) { return (v.at[i] - mean) * scale * (weight_row.length ? w.at[i] : 1) + b.at[i]; }));
  });
}

}  // namespace kiln::gpu::view
