#include "ops/shape/series.hpp"

#include <cmath>

#include "ops/strided.hpp"
#include "shape/series.cuh"

namespace kiln::ops {

void Ramp::check() const { check_result(Check("ramp"), y); }

void Ramp::plan(Planner& planner) const {
  launch_elements(planner, view::kRamp, step == 0 ? with_longest_rows(y) : y, view::RampArguments{{}, start, step});
}

void TimestepEmbedding::check() const {
  const Check check("timestep_embedding");
  check_result(check, y, Types::f32);
  check.tensor("times", times, Types::f32);
  check.shape("y", y, {y.sizes[0], times.sizes[0], 1, 1});
  if (!has_dense_rows(y)) check.fail("the rows of y must have no gaps");
  if (!(longest_period > 0)) check.fail("the longest period must be above 0");
}

void TimestepEmbedding::plan(Planner& planner) const {
  if (is_empty(y)) return;
  const auto length = static_cast<int>(y.sizes[0]), half = length / 2, columns = std::max(half, 1);
  const auto log2_ratio = static_cast<float>(-std::log2(double{longest_period}) / columns);
  launch_elements(planner, view::kWaves, sliced(y, 0, 0, columns),
                  view::WavesArguments{{}, strided(times), half, length, log2_ratio});
}

}  // namespace kiln::ops
