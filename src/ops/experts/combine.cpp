#include "ops/experts/combine.hpp"

#include "experts/combine.cuh"
#include "kiln/layers.hpp"
#include "ops/planner.hpp"
#include "ops/row_space.hpp"

namespace kiln {
namespace ops {

void CombineExperts::check() const {
  const Check check("combine_experts");
  const auto [columns, slots, tokens, sequences] = x.sizes;
  check.tensor("y", y, Types::floats);
  check.tensor("x", x, Types::floats);
  check.tensor("weights", weights, Types::floats);
  check.shape("y", y, {columns, tokens, sequences, 1});
  check.shape("weights", weights, {slots, tokens, sequences, 1});
  check.optional_rows("the residual", residual, y);
}

void CombineExperts::plan(Planner& planner) const {
  if (is_empty(y)) return;
  const RowSpace space(Check("combine_experts"), y);
  const Tensor first_slot{x.data, x.type, y.sizes, {x.strides[0], x.strides[2], x.strides[3], 0}};
  Tensor first_weight = weights;
  first_weight.sizes[0] = 1;
  view::CombineArguments a{
      .chunks = {},
      .slots = static_cast<int>(x.sizes[1]),
      .slot_stride = x.strides[1],
      .y = space.repeated(y),
      .x = space.repeated(first_slot),
      .weights = space.repeated(first_weight),
      .residual = space.repeated(residual),
  };
  a.weights.step = weights.strides[0];
  a.x.wide = a.x.wide && x.strides[1] % (4 * a.x.step) == 0;
  const bool fast = is(weights, Format::f32) && space.fast({&a.y, &a.x, &a.residual});
  const Launch launch = space.in_chunks(a.chunks, 4);
  planner.launch(fast ? view::kCombine : view::kCombineAny, launch, a);
}

}  // namespace ops

void combine_experts(const Device& device, const Tensor& y, const Tensor& x, const Tensor& weights,
                     const Tensor& residual, Stream stream) {
  ops::run(device, ops::CombineExperts{y, x, weights, residual}, stream);
}

}  // namespace kiln
