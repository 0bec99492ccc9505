#pragma once

#include <functional>

#include "cli/targets.hpp"

namespace kiln::cli {

/// Shows the plan that `plan_for` makes for each target. Each operation is a subcommand that ends in this.
Outcome explain_plans(const TargetArguments& arguments, const Console& console,
                      const std::function<Plan(const Device&)>& plan_for);

Command explain_matmul_command();

}  // namespace kiln::cli
