#include "ops/map/launch.hpp"

#include <algorithm>
#include <numeric>

namespace kiln::ops {
namespace {

using view::InterpreterArguments;

/// How many of the steps one launch can take.
std::size_t steps_within(Steps steps, std::size_t most_steps, int most_operands) {
  std::size_t count = 0;
  while (count < std::min(steps.size(), most_steps) && (!takes_operand(steps[count].function) || most_operands-- > 0))
    ++count;
  return count;
}

/// Tensors of one shape without gaps become a single row, which makes ragged rows as fast as any.
void join_rows(Tensor& y, Tensor& x, Chain& chain) {
  const Tensor joined = with_longest_rows(y);
  const auto joins = [&](const Tensor& t) {
    return !given(t) || (t.sizes == y.sizes && with_longest_rows(t).sizes == joined.sizes);
  };
  if (!joins(x) || !std::ranges::all_of(chain, joins, &ChainStep::operand)) return;
  y = joined;
  x = with_longest_rows(x);
  for (ChainStep& step : chain) step.operand = with_longest_rows(step.operand);
}

/// Whether the next row is nearer than the next column.
bool is_transposed(const view::Operand& operand) {
  return operand.stride != 0 && std::abs(operand.stride) < std::abs(operand.step);
}

void interpret(Planner& planner, Tensor y, Tensor x, Steps steps) {
  Chain chain(steps.begin(), steps.end());
  join_rows(y, x, chain);
  const RowSpace space(Check("elementwise"), y, common_length(y, x, chain));
  InterpreterArguments arguments{};
  arguments.y = space.repeated(y);
  arguments.x = space.repeated(x);
  view::Operand* next = arguments.operands;
  for (const ChainStep& step : chain) {
    if (given(step.operand)) *next++ = space.repeated(step.operand);
  }
  launch_interpreter(planner, space, arguments, chain);
}

bool generate(Planner& planner, const Tensor& y, const Tensor& x, Steps steps) {
  std::vector walks{Walk::in_order(y), Walk::repeated(x, y.sizes)};
  for (const ChainStep& step : steps) {
    if (given(step.operand)) walks.push_back(Walk::repeated(step.operand, y.sizes));
  }
  return launch_generated(planner, walks, steps);
}

}  // namespace

void check_steps(const Check& check, Steps steps) {
  for (const ChainStep& step : steps) {
    if (step.function < Function{} || step.function >= Function::count)
      check.fail("a step's op is not one of kiln::Op");
    if (takes_operand(step.function)) {
      check.tensor("an operand", step.operand, Types::floats);
    } else if (given(step.operand)) {
      check.fail("a step has an operand, but its op takes none");
    }
  }
}

bool launch_generated(Planner& planner, std::span<const Walk> walks, Steps steps) {
  std::optional<IndexMap> map = index_map(walks, MapKey::box_bytes(planner.profile()));
  if (!map) return false;
  map->key.expression = Expression::of(steps);
  const jit::Choice& choice = planner.choose(map->key);
  if (!is_generated(choice)) return false;
  planner.launch(choice, 0, map->launch, map->extent, map->sizes, map->data, map->strides, numbers_of(steps),
                 map->sides);
  return true;
}

void launch_interpreter(Planner& planner, const RowSpace& space, InterpreterArguments& arguments, Steps steps) {
  for (const ChainStep& step : steps) {
    arguments.functions[arguments.step_count] = step.function;
    arguments.numbers[arguments.step_count++] = {step.a, step.b};
  }
  view::GeneralKernel kernel = view::kInterpretAny;
  if (steps.empty() && space.fast({&arguments.y, &arguments.x}, false)) {
    kernel = view::kCopyRows;
  } else if (space.fast({&arguments.y}, false) &&
             space.fast({&arguments.x, &arguments.operands[0], &arguments.operands[1]})) {
    kernel = view::kInterpretF32;
  }
  // With four lanes to a row, a warp covers eight rows, and uses whole sectors of memory in both directions.
  const unsigned most_lanes = is_transposed(arguments.x) || is_transposed(arguments.y) ? 4 : view::kRowThreads;
  const Launch launch = space.in_chunks(arguments.chunks, 4 * InterpreterArguments::kVec4s, 1, most_lanes);
  planner.launch(kernel, launch, arguments);
}

std::int64_t common_length(const Tensor& y, const Tensor& x, Steps steps) {
  std::int64_t length = y.sizes[0];
  const auto cut = [&](const Tensor& input) {
    length = input.sizes[0] <= 1 ? length : std::gcd(length, input.sizes[0]);
  };
  cut(x);
  for (const ChainStep& step : steps) cut(step.operand);
  return length;
}

void launch_chain(Planner& planner, const Tensor& y, const Tensor& x, Steps steps, const Tensor& spare) {
  const std::size_t generated = steps_within(steps, MapKey::most_steps, MapKey::most_operands);
  if (generated == steps.size() && generate(planner, y, x, steps)) return;
  const std::size_t interpreted =
      steps_within(steps, InterpreterArguments::kMaxSteps, InterpreterArguments::kMaxOperands);
  if (interpreted == steps.size()) return interpret(planner, y, x, steps);
  if (!given(spare)) {
    Scratch scratch = planner.scratch();
    return launch_chain(planner, y, x, steps, spare_like(y, scratch));
  }

  // A chain that a generated kernel could hold has failed to get one, so its parts do not ask for theirs.
  const bool generates = generated < steps.size();
  for (Tensor from = x; !steps.empty(); from = spare) {
    const std::size_t count =
        generates ? steps_within(steps, MapKey::most_steps, MapKey::most_operands)
                  : steps_within(steps, InterpreterArguments::kMaxSteps, InterpreterArguments::kMaxOperands);
    const Tensor& to = count == steps.size() ? y : spare;
    generates ? launch_chain(planner, to, from, steps.first(count), spare)
              : interpret(planner, to, from, steps.first(count));
    steps = steps.subspan(count);
  }
}

Tensor spare_like(const Tensor& tensor, Scratch& scratch) {
  return reshaped({scratch.bytes(elements_of(tensor) * sizeof(float)), Format::f32}, tensor.sizes);
}

}  // namespace kiln::ops
