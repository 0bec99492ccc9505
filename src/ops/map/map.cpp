#include "ops/map/map.hpp"

#include <algorithm>
#include <numeric>

#include "ops/general.hpp"

namespace kiln {
namespace ops {
namespace {

static_assert(static_cast<int>(Op::tanh) == static_cast<int>(view::Op::tanh));

/// x, then the steps' operands.
struct Inputs {
  std::array<Tensor, 1 + view::ElementwiseArguments::kMaxOperands> tensors;
  std::size_t count = 0;

  std::span<Tensor> all() { return {tensors.data(), count}; }
};

Inputs inputs_of(const Check& check, const Tensor& x, const std::vector<Step>& steps) {
  if (steps.size() > view::ElementwiseArguments::kMaxSteps)
    check.fail("one call takes at most four steps; split the chain");
  Inputs inputs{{x}, 1};
  for (const Step& step : steps) {
    if (step.op < Op::add || step.op > Op::tanh) check.fail("a step's op is not one of kiln::Op");
    if (!takes_operand(static_cast<view::Op>(step.op))) {
      if (given(step.operand)) check.fail("a step has an operand, but its op takes none");
    } else if (inputs.count == inputs.tensors.size()) {
      check.fail("one call takes at most two operands; split the chain");
    } else {
      inputs.tensors[inputs.count++] = step.operand;
    }
  }
  return inputs;
}

/// Tensors of one shape without gaps become a single row, which makes ragged rows as fast as any.
void join_rows(Tensor& y, std::span<Tensor> inputs) {
  const Tensor joined = with_longest_rows(y);
  const auto joins = [&](const Tensor& t) { return t.sizes == y.sizes && with_longest_rows(t).sizes == joined.sizes; };
  if (!std::all_of(inputs.begin(), inputs.end(), joins)) return;
  y = joined;
  for (Tensor& input : inputs) input = with_longest_rows(input);
}

/// Whether the next row is nearer than the next column.
bool is_transposed(const view::Operand& operand) {
  return operand.stride != 0 && std::abs(operand.stride) < std::abs(operand.step);
}

}  // namespace

void launch_elementwise(const Device& device, const RowSpace& space, view::ElementwiseArguments& arguments,
                        const std::vector<Step>& steps, Stream stream) {
  for (const Step& step : steps) {
    arguments.steps[arguments.step_count++] = {static_cast<view::Op>(step.op), step.a, step.b};
  }
  LayerKernel kernel = LayerKernel::elementwise_general;
  if (steps.empty() && space.fast({&arguments.y, &arguments.x}, false)) {
    kernel = LayerKernel::copy;
  } else if (space.fast({&arguments.y}, false) &&
             space.fast({&arguments.x, &arguments.operands[0], &arguments.operands[1]})) {
    kernel = fused_kernel(steps).value_or(kernel);
  }
  // With four lanes to a row, a warp covers eight rows, and uses whole sectors of memory in both directions.
  const unsigned most_lanes = is_transposed(arguments.x) || is_transposed(arguments.y) ? 4 : view::kLayerThreads;
  const Launch launch =
      space.in_chunks(arguments.chunks, stream, 4 * view::ElementwiseArguments::kQuads, 1, most_lanes);
  layer_kernel(device, kernel).launch(launch, arguments);
}

}  // namespace ops

void elementwise(const Device& device, const Tensor& y, const Tensor& x, const std::vector<Step>& steps,
                 Stream stream) {
  const ops::Check check("elementwise");
  check.tensor("y", y, ops::Types::floats);
  ops::Inputs inputs = ops::inputs_of(check, x, steps);
  for (const Tensor& input : inputs.all()) {
    const char* name = &input == inputs.tensors.data() ? "x" : "an operand";
    check.tensor(name, input, ops::Types::floats);
    check.repeats(name, input, y.sizes);
  }
  if (ops::is_empty(y)) return;

  Tensor result = y;
  ops::join_rows(result, inputs.all());
  // An input that repeats along a row cuts the rows into pieces, within which it does not.
  std::int64_t length = result.sizes[0];
  for (const Tensor& input : inputs.all()) length = input.sizes[0] == 1 ? length : std::gcd(length, input.sizes[0]);
  const ops::RowSpace space(check, result, length);

  gpu::view::ElementwiseArguments arguments{};
  arguments.y = space.repeated(result);
  arguments.x = space.repeated(inputs.tensors[0]);
  for (std::size_t i = 1; i < inputs.count; ++i) arguments.operands[i - 1] = space.repeated(inputs.tensors[i]);
  ops::launch_elementwise(device, space, arguments, steps, stream);
}

}  // namespace kiln
