// Operations that reduce each row: norms, softmax and sums.
#include <bit>

#include "ops/general.hpp"
#include "ops/row_space.hpp"

namespace kiln {

void normalize(const Device& device, const Norm& norm) {
  using namespace ops;
  const Check check("normalize");
  check.tensor("y", norm.y, Types::floats);
  check.tensor("x", norm.x, Types::floats);
  check.shape("x", norm.x, norm.y.sizes);
  check.optional_rows("the residual", norm.residual, norm.y);
  check.optional_rows("the weight", norm.weight, norm.y);
  check.optional_rows("the bias", norm.bias, norm.y);
  check.optional_rows("the sum", norm.sum, norm.y);
  if (given(norm.sum)) check.shape("the sum", norm.sum, norm.y.sizes);
  if (!(norm.epsilon >= 0)) check.fail("epsilon must not be negative");
  if (is_empty(norm.y)) return;

  const RowSpace space(check, norm.y);
  const view::NormArguments a{
      .rows = space.rows(),
      .length = space.length(),
      .epsilon = norm.epsilon,
      .centered = norm.centered,
      .y = space.repeated(norm.y),
      .x = space.repeated(norm.x),
      .residual = space.repeated(norm.residual),
      .sum = space.repeated(norm.sum),
      .weight = space.repeated(norm.weight),
      .bias = space.repeated(norm.bias),
  };
  LayerKernel kernel = LayerKernel::norm_general;
  if (space.fits_team(view::kMaxHeavyTeam) && space.fast({&a.y, &a.x, &a.residual, &a.sum, &a.weight, &a.bias})) {
    const bool extras = given(norm.residual) || given(norm.sum) || given(norm.bias);
    kernel = extras ? LayerKernel::norm_with_extras : LayerKernel::norm;
  }
  layer_kernel(device, kernel).launch(space.in_teams(norm.stream, view::kMaxHeavyTeam), a);
}

void softmax(const Device& device, const Softmax& operation) {
  using namespace ops;
  const Check check("softmax");
  const auto [keys, queries, heads, sequences] = operation.y.sizes;
  check.tensor("y", operation.y, Types::floats);
  check.tensor("x", operation.x, Types::floats);
  check.shape("x", operation.x, operation.y.sizes);
  Tensor mask = operation.mask;
  mask.sizes[1] = std::min(mask.sizes[1], queries);
  check.optional_rows("the mask", mask, operation.y);
  if (given(operation.sinks)) {
    check.tensor("sinks", operation.sinks, Types::floats);
    check.shape("sinks", operation.sinks, {heads, 1, 1, 1});
  }
  if (is_empty(operation.y)) return;

  const RowSpace space(check, operation.y);
  const auto first_heads = static_cast<int>(std::bit_floor<std::uint64_t>(heads));
  const view::SoftmaxArguments a{
      .rows = space.rows(),
      .length = space.length(),
      .scale = operation.scale,
      .queries = view::Divisor::of(queries),
      .heads = view::Radix::of(heads),
      .first_heads = first_heads,
      .slope_step = operation.max_bias > 0 ? -operation.max_bias / static_cast<float>(first_heads) : 0,
      .y = space.repeated(operation.y),
      .x = space.repeated(operation.x),
      .mask = space.repeated(mask),
      .sinks = space.repeated(one_a_row(one_a_row(operation.sinks))),
  };
  LayerKernel kernel = LayerKernel::softmax_general;
  if (space.fast({&a.y, &a.x}) && space.fast({&a.mask}, false)) {
    kernel = space.fits_team(view::kMaxTeam) ? LayerKernel::softmax : LayerKernel::long_softmax;
  }
  const int team = kernel == LayerKernel::long_softmax ? view::kMaxHeavyTeam : view::kMaxTeam;
  layer_kernel(device, kernel).launch(space.in_teams(operation.stream, team), a);
}

void sum_rows(const Device& device, const Tensor& y, const Tensor& x, Stream stream) {
  using namespace ops;
  const Check check("sum_rows");
  check.tensor("y", y, Types::floats);
  check.tensor("x", x, Types::floats);
  check.shape("y", y, {1, x.sizes[1], x.sizes[2], x.sizes[3]});
  if (is_empty(y)) return;

  // Empty rows sum to zero: they are read as an operand that was left out.
  const RowSpace space(check, is_empty(x) ? y : x);
  const view::SumArguments arguments{space.rows(), space.length(), space.repeated(y),
                                     space.repeated(is_empty(x) ? Tensor{} : x)};
  layer_kernel(device, LayerKernel::sum_rows).launch(space.in_teams(stream, view::kMaxTeam), arguments);
}

}  // namespace kiln
