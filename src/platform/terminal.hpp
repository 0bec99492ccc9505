#pragma once

#include <optional>

namespace kiln::platform {

/// The width of the terminal that standard error goes to, if it goes to one.
std::optional<int> terminal_columns();

}  // namespace kiln::platform
