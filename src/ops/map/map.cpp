#include "ops/map/map.hpp"

#include "kiln/layers.hpp"
#include "ops/map/launch.hpp"
#include "platform/text.hpp"

namespace kiln {
namespace ops {

std::string Map::name() const { return text::cat("elementwise*", chain.size()); }

void Map::list(Operands& operands) const {
  operands.in_place(y, {&x});
  for (const ChainStep& step : chain) operands.reads({&step.operand}, Operands::first_group);
}

void Map::check() const {
  const Check check("elementwise");
  check.tensor("y", y, Types::floats);
  check.tensor("x", x, Types::floats);
  check.repeats("x", x, y.sizes);
  check_steps(check, chain);
  for (const ChainStep& step : chain) {
    if (takes_operand(step.function)) check.repeats("an operand", step.operand, y.sizes);
  }
  if (!is_empty(y)) (void)RowSpace(check, y, common_length(y, x, chain));
}

void Map::plan(Planner& planner) const {
  if (!is_empty(y)) launch_chain(planner, y, x, chain);
}

}  // namespace ops

static_assert(static_cast<int>(Op::tanh) == static_cast<int>(ops::Function::tanh));

void elementwise(const Device& device, const Tensor& y, const Tensor& x, const std::vector<Step>& steps,
                 Stream stream) {
  ops::Map map{y, x};
  for (const auto& [op, operand, a, b] : steps)
    map.chain.push_back({op <= Op::tanh ? static_cast<ops::Function>(op) : ops::Function::count, operand, a, b});
  ops::run(device, map, stream);
}

}  // namespace kiln
