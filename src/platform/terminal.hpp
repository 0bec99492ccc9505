#pragma once

#include <sys/ioctl.h>
#include <unistd.h>

#include <optional>

namespace kiln::platform {

/// The width of the terminal that standard error goes to, if it goes to one.
inline std::optional<int> terminal_columns() {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace kiln::platform
