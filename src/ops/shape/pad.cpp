#include "ops/shape/pad.hpp"

#include "ops/strided.hpp"

namespace kiln::ops {

void Pad::check() const {
  const Check check("pad");
  check_result(check, y);
  check.tensor("x", x, Types::floats);
  if (is_empty(y)) return;
  if (is_empty(x) && border != Border::zeros) check.fail("an empty x can be padded only with zeros");
  for (int d = 0; d < 4; ++d) {
    const std::int64_t after = y.sizes.at(d) - x.sizes.at(d) - before.at(d);
    if (std::abs(before.at(d)) >= largest_count) check.fail("x must move by less than 2^30");
    if (border == Border::reflect && std::max(before.at(d), after) >= x.sizes.at(d))
      check.fail("a reflection must be shorter than " + describe(x));
  }
}

void Pad::plan(Planner& planner) const {
  view::PadArguments arguments{};
  arguments.x = strided(x);
  arguments.border = border;
  for (int d = 0; d < 4; ++d) {
    const std::int64_t period = std::max<std::int64_t>(x.sizes.at(d), 1), shift = before.at(d);
    arguments.before[d] = static_cast<int>(border == Border::wrap ? (shift % period - period) % period : shift);
    arguments.periods[d] = view::Radix::of(period);
  }
  launch_elements(planner, view::kPad, y, arguments);
}

}  // namespace kiln::ops
