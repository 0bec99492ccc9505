#pragma once

#include <functional>

#include "cli/targets.hpp"
#include "jit/ladder.hpp"

namespace kiln::cli {

/// Shows the plan that `plan_for` makes for each target. Each operation is a subcommand that ends in this. One that is
/// tuned also names its ladder.
Outcome explain_plans(const TargetArguments& arguments, const Console& console,
                      const std::function<Plan(const Device&)>& plan_for,
                      const std::function<jit::Ladder(const Profile&)>& tuned_ladder = {});

Command explain_matmul_command();

}  // namespace kiln::cli
