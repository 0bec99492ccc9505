#include "ops/sort/running_sum.hpp"

#include "ops/strided.hpp"
#include "sort/running_sum.cuh"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using view::PartsArguments;

constexpr int warp_elements = PartsArguments::kHeld * gpu::kWarpSize;
constexpr int longest_part = PartsArguments::kHeld * view::kMaxTeam, usual_part = longest_part / 4;

/// A row that one block holds stays whole.
PartsArguments in_parts(const Tensor& y, const Tensor& x, int part_length) {
  const int length = std::max(static_cast<int>(x.sizes[0]), 1);
  if (length <= longest_part) part_length = gpu::round_up(length, warp_elements);
  return {strided(y), strided(x), numbering_of(x), nullptr, view::Radix::of(ceil_div(length, part_length)),
          part_length};
}

Launch launch_of(const PartsArguments& arguments, std::int64_t rows) {
  return {.grid = Dim3(rows * arguments.parts.size),
          .block = Dim3(std::min(arguments.part_length / PartsArguments::kHeld, view::kMaxTeam))};
}

}  // namespace

void RunningSum::check() const {
  const Check check("running_sum");
  check_result(check, y, Types::f32);
  check.tensor("x", x, Types::f32);
  check.shape("x", x, y.sizes);
}

void RunningSum::plan(Planner& planner) const {
  if (is_empty(y)) return;
  // Each block adds up the sums of all earlier parts, so there must not be too many.
  PartsArguments arguments = in_parts(y, x, x.sizes[0] > 1024 * std::int64_t{usual_part} ? longest_part : usual_part);
  const Launch launch = launch_of(arguments, rows_of(x));
  if (arguments.parts.size == 1) return planner.launch(view::kRunningSums, launch, arguments);
  Scratch scratch = planner.scratch();
  arguments.sums = reinterpret_cast<float*>(scratch.bytes(launch.grid.x * sizeof(float)));
  planner.launch(view::kSumParts, launch, arguments);
  planner.launch(view::kRunningSums, launch, arguments);
}

void Total::check() const {
  const Check check("total");
  check.tensor("y", y, Types::f32);
  check.tensor("x", x, Types::f32);
  check.shape("y", y, {1, 1, 1, 1});
  check.shape("x", x, {x.sizes[0], 1, 1, 1});
}

void Total::plan(Planner& planner) const {
  const auto shortest = static_cast<int>(ceil_div<std::int64_t>(x.sizes[0], longest_part));
  PartsArguments arguments = in_parts(y, x, gpu::round_up(std::max(shortest, 1), usual_part));
  if (arguments.parts.size == 1) {
    arguments.sums = static_cast<float*>(y.data);
    return planner.launch(view::kSumParts, launch_of(arguments, 1), arguments);
  }
  Scratch scratch = planner.scratch();
  arguments.sums = reinterpret_cast<float*>(scratch.bytes(arguments.parts.size * sizeof(float)));
  planner.launch(view::kSumParts, launch_of(arguments, 1), arguments);
  Total{y, dense(arguments.sums, Format::f32, {arguments.parts.size})}.plan(planner);
}

void CountEqual::check() const {
  const Check check("count_equal");
  check.tensor("a", a, Types::i32);
  check.tensor("b", b, Types::i32);
  check.shape("a", a, {b.sizes[0], 1, 1, 1});
  check.shape("b", b, a.sizes);
  if (!is(y, Integer::i64) || elements_of(y) != 1) check.fail("y must be one i64");
}

void CountEqual::plan(Planner& planner) const {
  planner.launch(view::kCountEqual, {.grid = 1, .block = view::kMaxTeam},
                 view::CountArguments{strided(a), strided(b), static_cast<gpu::i64*>(y.data)});
}

}  // namespace kiln::ops
