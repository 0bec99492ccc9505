#include "ops/reduce/softmax.hpp"

#include <bit>

#include "ops/planner.hpp"
#include "ops/row_space.hpp"
#include "reduce/softmax.cuh"

namespace kiln {
namespace ops {
namespace {

/// A mask may have more queries than x.
Tensor used_mask(const Softmax& softmax) {
  return sliced(softmax.mask, 1, 0, std::min(softmax.mask.sizes[1], softmax.y.sizes[1]));
}

}  // namespace

void Softmax::check() const {
  const Check check("softmax");
  check.tensor("y", y, Types::floats);
  check.tensor("x", x, Types::floats);
  check.shape("x", x, y.sizes);
  check.optional_rows("the mask", used_mask(*this), y);
  if (given(sinks)) {
    check.tensor("sinks", sinks, Types::floats);
    check.shape("sinks", sinks, {y.sizes[2], 1, 1, 1});
  }
}

void Softmax::plan(Planner& planner) const {
  if (is_empty(y)) return;
  const auto [keys, queries, heads, sequences] = y.sizes;
  const RowSpace space(Check("softmax"), y);
  const auto first_heads = static_cast<int>(std::bit_floor<std::uint64_t>(heads));
  const view::SoftmaxArguments a{
      .rows = space.rows(),
      .length = space.length(),
      .scale = scale,
      .queries = view::Divisor::of(queries),
      .heads = view::Radix::of(heads),
      .first_heads = first_heads,
      .slope_step = max_bias > 0 ? -max_bias / static_cast<float>(first_heads) : 0,
      .y = space.repeated(y),
      .x = space.repeated(x),
      .mask = space.repeated(used_mask(*this)),
      .sinks = space.repeated(one_a_row(one_a_row(sinks))),
  };
  const bool fast = space.fast({&a.y, &a.x}) && space.fast({&a.mask}, false);
  if (fast && !space.fits_team(view::kMaxTeam))
    return planner.launch(view::kLongSoftmax, space.in_teams(view::kMaxHeavyTeam), a);
  planner.launch(fast ? view::kSoftmax : view::kSoftmaxAny, space.in_teams(view::kMaxTeam), a);
}

}  // namespace ops

void softmax(const Device& device, const Softmax& operation) {
  ops::run(device, ops::Softmax{operation}, operation.stream);
}

}  // namespace kiln
