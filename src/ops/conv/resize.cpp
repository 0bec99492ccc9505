#include "ops/conv/resize.hpp"

#include "ops/strided.hpp"

namespace kiln::ops {

void Resize::check() const {
  const Check check("resize");
  check_result(check, y);
  check.tensor("x", x, Types::floats);
  if (is_empty(x) && !is_empty(y)) check.fail("x is empty");
}

void Resize::plan(Planner& planner) const {
  view::ResizeArguments arguments{{}, strided(x), {}, aligns_corners ? 0.0F : 0.5F, filter};
  for (int d = 0; d < 4; ++d) {
    const std::int64_t to = y.sizes.at(d), from = x.sizes.at(d);
    const int ends = aligns_corners && d < 2 && to > 1 && from > 1 ? 1 : 0;
    arguments.factors[d] = static_cast<float>(to - ends) / static_cast<float>(from - ends);
  }
  launch_elements(planner, view::kResize, y, arguments);
}

}  // namespace kiln::ops
