#include "ops/reduce/sum.hpp"

#include <algorithm>

#include "kiln/layers.hpp"
#include "ops/planner.hpp"
#include "ops/row_space.hpp"
#include "reduce/sum.cuh"

namespace kiln {
namespace ops {

void SumRows::check() const {
  const Check check("sum_rows");
  check.tensor("y", y, Types::floats);
  check.tensor("x", x, Types::floats);
  check.shape("y", y, {1, x.sizes[1], x.sizes[2], x.sizes[3]});
}

void SumRows::plan(Planner& planner) const {
  if (is_empty(y)) return;
  // Empty rows sum to zero: they are read as an operand that was left out.
  const RowSpace space(Check("sum_rows"), is_empty(x) ? y : x);
  const view::SumArguments arguments{space.rows(), space.length(), factor, space.repeated(y),
                                     space.repeated(is_empty(x) ? Tensor{} : x)};
  // A lane's loads follow one another, so short rows have a lane for every eight values.
  const auto usual = static_cast<int>(space.in_teams(view::kMaxTeam).block.x);
  const int lanes = std::max(usual, std::min(space.length() / 8, 128));
  planner.launch(view::kSumRows, team_launch(space.rows(), lanes), arguments);
}

}  // namespace ops

void sum_rows(const Device& device, const Tensor& y, const Tensor& x, Stream stream) {
  ops::run(device, ops::SumRows{y, x}, stream);
}

}  // namespace kiln
