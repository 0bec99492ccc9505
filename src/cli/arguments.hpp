#pragma once

#include "cli/command.hpp"

namespace kiln::cli {

/// Fills the options' targets and returns the command to run, or nothing if it printed the help or the version.
/// Throws invalid_argument for wrong usage.
const Command* parse_arguments(const Command& program, int argc, const char* const* argv);

}  // namespace kiln::cli
