#include "ops/conv/patches.hpp"

#include "conv/patches.cuh"
#include "ops/strided.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using view::PatchesArguments;

/// The columns are divided evenly, in whole warps.
Launch launch_of(const Tensor& y) {
  const auto columns = static_cast<unsigned>(y.sizes[0]);
  const unsigned blocks = ceil_div<unsigned>(columns, view::kRowThreads);
  const auto lanes = gpu::round_up<unsigned>(ceil_div(columns, blocks), columns <= 16 ? 16 : gpu::kWarpSize);
  const unsigned teams = view::kRowThreads / lanes;
  const auto down = ceil_div(rows_of(y), std::int64_t{teams} * PatchesArguments::kEach);
  return {.grid = Dim3(Check("patches").count("blocks", {blocks, down})), .block = {lanes, teams}};
}

}  // namespace

void Patches::check() const {
  const Check check("patches");
  check.tensor("y", y, Types::floats);
  if (is_empty(y)) return;
  check_window_input(check, x);
  window.check(check, positions, taps);
  const std::int64_t images = window.outer(x, channels);
  if (!is_dense(y) || y.sizes[0] != check.count("columns", {taps[0], taps[1], taps[2], channels}) ||
      rows_of(y) != check.count("rows", {positions[0], positions[1], positions[2], images}) ||
      x.sizes.at(window.axes) != (window.axes < 3 ? channels : channels * images)) {
    check.fail("y must be dense, with a row of all channels' taps for each position");
  }
  (void)launch_of(y);
}

void Patches::plan(Planner& planner) const {
  if (is_empty(y)) return;
  const Launch launch = launch_of(y);
  planner.launch(
      view::kPatches, launch,
      PatchesArguments{window.sliding(positions, taps), window.volumes(x, channels), static_cast<gpu::u8*>(y.data),
                       element_of(y), static_cast<int>(y.sizes[0]), static_cast<int>(rows_of(y)),
                       view::Radix::of(ceil_div<std::int64_t>(y.sizes[0], launch.block.x))});
}

void OverlapAdd::check() const {
  const Check check("overlap_add");
  check_result(check, y);
  check.tensor("x", x, Types::floats);
  if (is_empty(y)) return;
  check.shape("y", y, {y.sizes[0], y.sizes[1], 1, 1});
  check.shape("x", x, {x.sizes[0] / y.sizes[1] * y.sizes[1], x.sizes[1], 1, 1});
  if (stride < 1 || padding < 0 || std::max(stride, padding) >= largest_count / 2)
    check.fail("the stride starts at 1 and the padding at 0, and both end before 2^29");
}

void OverlapAdd::plan(Planner& planner) const {
  if (is_empty(y)) return;
  launch_elements(planner, view::kOverlapAdd, y,
                  view::OverlapArguments{
                      {}, strided(x), view::Radix::of(stride), static_cast<int>(x.sizes[0] / y.sizes[1]), padding});
}

}  // namespace kiln::ops
