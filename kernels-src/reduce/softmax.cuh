// Softmax with a scale, a mask, ALiBi and sinks.
#pragma once

#include "tile/arguments.cuh"

namespace kiln::gpu::view {

struct SoftmaxArguments {
  int rows, length;
  float scale;
  Divisor queries;
  Radix heads;
  int first_heads;   // the largest power of two among the heads; ALiBi gives the others the slopes in between
  float slope_step;  // log2 of the ratio of two neighbouring slopes of those
  Operand y, x, mask, sinks;
};

constexpr GeneralKernel kSoftmaxAny{"softmax of any view", "softmax<Access::any>"};
constexpr GeneralKernel kSoftmax{"softmax", "softmax<Access::f32>"};
constexpr GeneralKernel kLongSoftmax{"softmax of long rows", "long_softmax<Access::f32>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "tile/math.cuh"
#include "tile/team.cuh"

namespace kiln::gpu::view {

KILN_INLINE float alibi_slope(const SoftmaxArguments& args, int head) {
  const float steps = head < args.first_heads ? head + 1.0F : head - args.first_heads + 0.5F;
  return fast_exp2(args.slope_step * steps);
}

// A row's operands, and the steps that both kernels share.
template <Access A>
class SoftmaxRow {
 public:
  KILN_INLINE explicit SoftmaxRow(const SoftmaxArguments& args)
      : length(team_row() < args.rows ? args.length : 0),
        x_(args.x.row(team_row(), length)),
        mask_(args.mask.row(team_row(), length)),
        sink_(args.sinks.row(team_row(), length)),
        y_(args.y.row(team_row(), length)),
        scale_(args.scale),
        slope_(alibi_slope(args, args.heads.inner(args.queries.divide(team_row())))) {}

  [[nodiscard]] KILN_INLINE float sink() const { return sink_.length > 0 ? load_one(sink_, 0) : minus_infinity(); }

  // The scores from a column on, as far as hold() reaches.
  [[nodiscard]] KILN_INLINE auto scores(int first) const {
    const auto x = hold_row<A>(from(x_, first));
    const auto mask = hold_row<kAnyType<A>>(from(mask_, first));
    // A masked score may come from a cache slot that was never written, and be NaN.
    return hold<A>([x, mask, scale = scale_, slope = slope_](Vec4Place at) {
      const Vec4 v = x(at), m = mask(at);
      return make_vec4(
          [&](int i) { return m.at[i] == minus_infinity() ? m.at[i] : v.at[i] * scale + slope * m.at[i]; });
    });
  }

  template <class Scores>
  KILN_INLINE void write(int first, const Scores& scores, float top, float sum) const {
    const float share = sum == 0 ? 0 : fast_reciprocal(sum);
    each_vec4<A>(length - first, [&](Vec4Place at) {
      const Vec4 vec4 = scores(at);
      store<A>(y_, first + at.column, make_vec4([&](int i) { return fast_exp(vec4.at[i] - top) * share; }));
    });
  }

  const int length;

 private:
  static KILN_INLINE Row from(Row row, int first) {
    row.data += first * row.step;
    row.length = greater(row.length - first, 0);
    return row;
  }

  const Row x_, mask_, sink_, y_;
  const float scale_, slope_;
};

// With a maximum that starts at the lowest finite number, a fully masked row gets weights of 0, not NaN.
constexpr float kLowestScore = -3.402823466e38F;

template <Access A>
KILN_INLINE void run_softmax(const SoftmaxArguments& args) {
  allow_next_kernel();
  const SoftmaxRow<A> row(args);
  wait_for_previous_kernel();

  const auto scores = row.scores(0);
  const float sink = row.sink();
  float top = fmaxf(sink, kLowestScore), sum = 0;
  each_value<A>(row.length, scores, [&](float score) { top = fmaxf(top, score); });
  top = team_max<0>(top);
  each_value<A>(row.length, scores, [&](float score) { sum += fast_exp(score - top); });
  row.write(0, scores, top, team_sum<1>(sum) + fast_exp(sink - top));
}

template <Access A>
__global__ void __launch_bounds__(kMaxTeam, 1) softmax(const SoftmaxArguments args) {
  run_softmax<A>(args);
}

// For aligned rows that the registers cannot hold. It reads them twice, and keeps each thread's sum relative to that
// thread's maximum so far.
template <Access A>
KILN_INLINE void run_long_softmax(const SoftmaxArguments& args) {
  allow_next_kernel();
  const SoftmaxRow<A> row(args);
  const int stretch = 4 * kHeldVec4s * blockDim.x;
  wait_for_previous_kernel();

  const float sink = row.sink();
  float own_top = fmaxf(sink, kLowestScore), sum = 0;
#pragma unroll 1
  for (int first = 0; first < row.length; first += stretch) {
    const auto scores = row.scores(first);
    const float before = own_top;
    each_value<A>(row.length - first, scores, [&](float score) { own_top = fmaxf(own_top, score); });
    sum *= fast_exp(before - own_top);
    each_value<A>(row.length - first, scores, [&](float score) { sum += fast_exp(score - own_top); });
  }
  const float top = team_max<0>(own_top);
  sum = team_sum<1>(sum * fast_exp(own_top - top)) + fast_exp(sink - top);
#pragma unroll 1
  for (int first = 0; first < row.length; first += stretch) row.write(first, row.scores(first), top, sum);
}

template <Access A>
__global__ void __launch_bounds__(kMaxHeavyTeam, 1) long_softmax(const SoftmaxArguments args) {
  run_long_softmax<A>(args);
}

}  // namespace kiln::gpu::view
#endif
