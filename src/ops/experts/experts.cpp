// The steps of a mixture of experts before and after its products.
#include "ops/general.hpp"
#include "ops/row_space.hpp"

namespace kiln {

static_assert(static_cast<int>(Scoring::softmax_of_chosen) == static_cast<int>(gpu::view::Scoring::softmax_of_chosen));

void select_experts(const Device& device, const Routing& routing) {
  using namespace ops;
  using Arguments = view::RoutingArguments;
  const Check check("select_experts");
  const auto [experts, tokens, outer2, outer3] = routing.logits.sizes;
  const std::int64_t used = routing.experts.sizes[0];
  check.tensor("logits", routing.logits, Types::floats);
  check.tensor("experts", routing.experts, Types::i32);
  check.shape("experts", routing.experts, {used, tokens, outer2, outer3});
  check.optional_rows("the bias", routing.bias, routing.logits);
  check.optional_rows("weights", routing.weights, routing.experts);
  if (given(routing.weights)) check.shape("weights", routing.weights, routing.experts.sizes);
  if (experts > Arguments::kMaxExperts) check.fail("logits is " + describe(routing.logits) + ", past 1024 experts");
  if (used > experts) check.fail(describe(routing.experts) + " has more slots than logits has experts");
  if (is_empty(routing.experts)) return;

  const RowSpace space(check, routing.logits);
  const Arguments arguments{
      .experts = space.length(),
      .used = static_cast<int>(used),
      .scoring = static_cast<view::Scoring>(routing.scoring),
      .normalize = routing.normalize,
      .least_sum = routing.least_sum,
      .scale = routing.scale,
      .chosen = space.repeated(routing.experts),
      .weights = space.repeated(routing.weights),
      .logits = space.repeated(routing.logits),
      .bias = space.repeated(routing.bias),
  };
  const Launch launch{.grid = static_cast<unsigned>(space.rows()),
                      .block = gpu::round_up<unsigned>(space.length(), gpu::kWarpSize),
                      .stream = routing.stream};
  layer_kernel(device, LayerKernel::select_experts).launch(launch, arguments);
}

void combine_experts(const Device& device, const Tensor& y, const Tensor& x, const Tensor& weights,
                     const Tensor& residual, Stream stream) {
  using namespace ops;
  const Check check("combine_experts");
  const auto [columns, slots, tokens, sequences] = x.sizes;
  check.tensor("y", y, Types::floats);
  check.tensor("x", x, Types::floats);
  check.tensor("weights", weights, Types::floats);
  check.shape("y", y, {columns, tokens, sequences, 1});
  check.shape("weights", weights, {slots, tokens, sequences, 1});
  check.optional_rows("the residual", residual, y);
  if (is_empty(y)) return;

  const RowSpace space(check, y);
  const Tensor first_slot{x.data, x.type, y.sizes, {x.strides[0], x.strides[2], x.strides[3], 0}};
  Tensor first_weight = weights;
  first_weight.sizes[0] = 1;
  view::CombineArguments a{
      .chunks = {},
      .slots = static_cast<int>(slots),
      .slot_stride = x.strides[1],
      .y = space.repeated(y),
      .x = space.repeated(first_slot),
      .weights = space.repeated(first_weight),
      .residual = space.repeated(residual),
  };
  a.weights.step = weights.strides[0];
  a.x.wide = a.x.wide && x.strides[1] % (4 * a.x.step) == 0;
  const bool fast = is(weights, Format::f32) && space.fast({&a.y, &a.x, &a.residual});
  const Launch launch = space.in_chunks(a.chunks, stream, 4);
  layer_kernel(device, fast ? LayerKernel::combine : LayerKernel::combine_general).launch(launch, a);
}

}  // namespace kiln
