#include "ops/experts/combine.hpp"

#include "experts/combine.cuh"
#include "kiln/layers.hpp"
#include "ops/planner.hpp"
#include "ops/row_space.hpp"
#include "platform/text.hpp"

namespace kiln {
namespace ops {

std::string CombineExperts::name() const {
  return text::cat(if_given(gains, "gains+"), "combine", if_given(shared, "+shared"), if_given(shared_gate, "+gate"),
                   if_given(residual, "+residual"));
}

void CombineExperts::check() const {
  const Check check("combine_experts");
  const auto [columns, slots, tokens, sequences] = x.sizes;
  check.tensor("y", y, Types::floats);
  check.tensor("x", x, Types::floats);
  check.tensor("weights", weights, Types::floats);
  check.shape("y", y, {columns, tokens, sequences, 1});
  check.shape("weights", weights, {slots, tokens, sequences, 1});
  check.optional_rows("the residual", residual, y);
  check.optional_rows("the shared expert", shared, y);
  if (given(shared_gate)) check.f32("the shared expert's gate", shared_gate, {1, tokens, sequences, 1});
  if (!given(gains)) return;
  check.tensor("experts", experts, Types::i32);
  check.shape("experts", experts, weights.sizes);
  if (!is_dense_f32(gains) || elements_of(gains) > largest_count / 4) check.fail("the gains must be dense f32");
}

void CombineExperts::plan(Planner& planner) const {
  if (is_empty(y)) return;
  const RowSpace space(Check("combine_experts"), y);
  const Tensor first_slot{x.data, x.type, y.sizes, {x.strides[0], x.strides[2], x.strides[3], 0}};
  const auto by_slot = [&](const Tensor& list) {
    view::Operand operand = space.repeated(sliced(list, 0, 0, 1));
    operand.step = list.strides[0];
    return operand;
  };
  view::CombineArguments a{
      .chunks = {},
      .slots = static_cast<int>(x.sizes[1]),
      .slot_stride = x.strides[1],
      .y = space.repeated(y),
      .x = space.repeated(first_slot),
      .weights = by_slot(weights),
      .shared = space.repeated(shared),
      .shared_gate = space.repeated(shared_gate),
      .residual = space.repeated(residual),
      .experts = by_slot(experts),
      .gains = static_cast<const float*>(gains.data),
      .gain_count = static_cast<int>(elements_of(gains)),
  };
  a.x.wide = a.x.wide && x.strides[1] % (4 * a.x.step) == 0;
  const bool fast = is(weights, Format::f32) && space.fast({&a.y, &a.x, &a.shared, &a.residual});
  const Launch launch = space.in_chunks(a.chunks, 4);
  planner.launch(fast ? view::kCombine : view::kCombineAny, launch, a);
}

}  // namespace ops

void combine_experts(const Device& device, const Tensor& y, const Tensor& x, const Tensor& weights,
                     const Tensor& residual, Stream stream) {
  ops::run(device, ops::CombineExperts{y, x, weights, residual}, stream);
}

}  // namespace kiln
