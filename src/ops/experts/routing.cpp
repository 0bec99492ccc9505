#include "ops/experts/routing.hpp"

#include "experts/routing.cuh"
#include "ops/planner.hpp"
#include "ops/row_space.hpp"
#include "ops/strided.hpp"

namespace kiln {
namespace ops {

static_assert(static_cast<int>(Scoring::softmax_of_chosen) == static_cast<int>(view::Scoring::softmax_of_chosen));

void Routing::check() const {
  const Check check("select_experts");
  const auto [count, tokens, outer2, outer3] = logits.sizes;
  const std::int64_t used = experts.sizes[0];
  check.tensor("logits", logits, Types::floats);
  check.tensor("experts", experts, Types::i32);
  check.shape("experts", experts, {used, tokens, outer2, outer3});
  check.optional_rows("the bias", bias, logits);
  check.optional_rows("weights", weights, experts);
  if (given(weights)) check.shape("weights", weights, experts.sizes);
  if (count > view::RoutingArguments::kMaxExperts) check.fail("logits is " + describe(logits) + ", past 1024 experts");
  if (used > count) check.fail(describe(experts) + " has more slots than logits has experts");
  if (!given(gate.y)) return;
  const std::int64_t columns = gate.x.sizes[0];
  check.f32("the gate", gate.y, {1, tokens, outer2, outer3});
  check.f32("the gate's x", gate.x, {columns, tokens, outer2, outer3});
  check.f32("the gate's weights", gate.weights, {columns, 1, 1, 1});
  if (columns < 1 || columns % 4 != 0 || !strided(gate.x).wide || !strided(gate.weights).wide)
    check.fail("the gate's rows must be whole vectors of 16 bytes");
}

void Routing::plan(Planner& planner) const {
  if (is_empty(experts)) return;
  const RowSpace space(Check("select_experts"), logits);
  const RowSpace gate_space(Check("select_experts"), given(gate.y) ? gate.x : logits);
  const view::RoutingArguments arguments{
      .experts = space.length(),
      .used = static_cast<int>(experts.sizes[0]),
      .scoring = static_cast<view::Scoring>(scoring),
      .normalize = normalize,
      .least_sum = least_sum,
      .scale = scale,
      .chosen = space.repeated(experts),
      .weights = space.repeated(weights),
      .logits = space.repeated(logits),
      .bias = space.repeated(bias),
      .gate_columns = given(gate.y) ? static_cast<int>(gate.x.sizes[0]) : 0,
      .gate = space.repeated(gate.y),
      .gate_x = gate_space.repeated(gate.x),
      .gate_weights = gate_space.repeated(gate.weights),
  };
  const Launch launch{.grid = static_cast<unsigned>(space.rows()),
                      .block = gpu::round_up<unsigned>(space.length(), gpu::kWarpSize)};
  planner.launch(view::kSelectExperts, launch, arguments);
}

}  // namespace ops

void select_experts(const Device& device, const Routing& routing) {
  ops::run(device, ops::Routing{routing}, routing.stream);
}

}  // namespace kiln
