// Norms of rows, with an addition before and a weight and a bias after. A generated one also has chains around those.
#pragma once

#include "tile/arguments.cuh"

namespace kiln::gpu::view {

// What a row is divided by.
enum class Statistic {
  rms,       // the root of its mean square plus epsilon
  variance,  // the same, after its mean has been subtracted: layer norm
  length,    // the root of its sum of squares, or epsilon if that is more: L2 norm
};

struct NormArguments {
  int rows, length;
  float epsilon;
  Statistic statistic;
  Operand y, x, residual, sum, weight, bias;
};

constexpr GeneralKernel kNormAny{"norm of any view", "normalize<Access::any, true>"};
constexpr GeneralKernel kNorm{"norm", "normalize<Access::f32, false>"};
constexpr GeneralKernel kNormWithExtras{"norm with residual and bias", "normalize<Access::f32, true>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "map/chain.cuh"
#include "tile/team.cuh"

namespace kiln::gpu::view {

KILN_INLINE float norm_factor(const NormArguments& args, float squares) {
  if (args.statistic == Statistic::length) return lesser(rsqrtf(squares), fast_reciprocal(args.epsilon));
  return rsqrtf(__fdividef(squares, args.length) + args.epsilon);
}

// A chain with one row of each of its operands.
template <Access A, class Steps>
class RowChain {
 public:
  KILN_INLINE RowChain(const Operand* operands, const Numbers* numbers, int length) : numbers_(numbers) {
    KILN_UNROLL
    for (int o = 0; o < Steps::kOperands; o++) rows_[o] = operands[o].row(team_row(), length), prefetch_row(rows_[o]);
  }

  KILN_INLINE Vec4 operator()(Vec4Place at, const Vec4& values) const {
    Vec4 operands[greater(Steps::kOperands, 1)];
    KILN_UNROLL
    for (int o = 0; o < Steps::kOperands; o++) {
      if (A == Access::f32 && rows_[o].step == 0) {  // one number for the whole row
        const float number = at.column < rows_[o].length ? *reinterpret_cast<const float*>(rows_[o].data) : 0;
        operands[o] = {{number, number, number, number}};
      } else {
        operands[o] = load<A>(rows_[o], at.column);
      }
    }
    return make_vec4(
        [&](int i) { return Steps::run(values.at[i], numbers_, [&](int o) { return operands[o].at[i]; }); });
  }

 private:
  const Numbers* numbers_;
  Row rows_[greater(Steps::kOperands, 1)];
};

// Without Extras there is no residual, sum or bias, and more rows fit in the registers. `operands` and `numbers` are
// those of Before, then those of After.
template <Access A, bool Extras, class Before = Chain<>, class After = Chain<>>
KILN_INLINE void normalize_row(const NormArguments& args, const Operand* operands = nullptr,
                               const Numbers* numbers = nullptr) {
  allow_next_kernel();
  const int length = team_row() < args.rows ? args.length : 0;
  const auto row = [&](const Operand& operand) { return operand.row(team_row(), length); };
  const auto extra = [&](const Operand& operand) { return Extras ? row(operand) : Row{}; };
  const Row x_row = row(args.x), weight_row = row(args.weight), y_row = row(args.y);
  const Row residual_row = extra(args.residual), bias_row = extra(args.bias), sum_row = extra(args.sum);
  const RowChain<A, Before> before(operands, numbers, length);
  const RowChain<A, After> after(operands + Before::kOperands, numbers + Before::kSteps, length);
  prefetch_row(weight_row);
  prefetch_row(bias_row);
  wait_for_previous_kernel();

  const auto x = hold_row<A>(x_row), residual = hold_row<A>(residual_row), weight = hold_row<A>(weight_row);
  const auto values = hold<A>([&](Vec4Place at) {
    const Vec4 a = before(at, x(at)), b = residual(at);
    return make_vec4([&](int i) { return Extras ? a.at[i] + b.at[i] : a.at[i]; });
  });
  const auto bias = hold_row<A>(bias_row);

  // Two passes, as the mean of the squares less the square of the mean would cancel.
  float mean = 0, squares = 0;
  if (args.statistic == Statistic::variance) {
    each_value<A>(length, values, [&](float value) { mean += value; });
    mean = team_sum<0>(mean) / args.length;
  }
  each_value<A>(length, values, [&](float value) { squares += (value - mean) * (value - mean); });
  const float factor = norm_factor(args, team_sum<1>(squares));

  const auto results = hold<A>([&](Vec4Place at) {
    const Vec4 v = values(at), w = weight(at), b = bias(at);
    return after(
        at, make_vec4([&](int i) { return (v.at[i] - mean) * factor * (weight_row.length ? w.at[i] : 1) + b.at[i]; }));
  });
  each_vec4<A>(length, [&](Vec4Place at) {
    const Vec4 sum = values(at), result = results(at);  // both before a store, which may overwrite x
    store<A>(sum_row, at.column, sum);
    store<A>(y_row, at.column, result);
  });
}

template <Access A, bool Extras>
__global__ void __launch_bounds__(kMaxHeavyTeam, Extras ? 1 : 2) normalize(const NormArguments args) {
  normalize_row<A, Extras>(args);
}

template <Access A, bool Extras, class Before, class After>
__global__ void __launch_bounds__(kMaxHeavyTeam, 1)
    normalize_between(const NormArguments args, const Array<Operand, Before::kOperands + After::kOperands> operands,
                      const Array<Numbers, Before::kSteps + After::kSteps> numbers) {
  normalize_row<A, Extras, Before, After>(args, operands.at, numbers.at);
}

}  // namespace kiln::gpu::view
#endif
