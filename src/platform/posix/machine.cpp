// What the machine has: cores, memory and a terminal.
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <thread>

#include "platform/cores.hpp"
#include "platform/memory.hpp"
#include "platform/terminal.hpp"

namespace kiln::platform {

int usable_cores(const std::filesystem::path& quota_file) {
  cpu_set_t allowed;
  std::int64_t cores =
      ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : std::thread::hardware_concurrency();
  // Microseconds in each period, or "max".
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (std::ifstream(quota_file) >> quota >> period && period > 0) cores = std::min(cores, (quota - 1) / period + 1);
  return static_cast<int>(std::max<std::int64_t>(cores, 1));
}

std::optional<std::size_t> available_memory() {
  std::ifstream words("/proc/meminfo");
  std::size_t kib = 0;
  for (std::string word; words >> word;) {
    if (word == "MemAvailable:" && words >> kib) return kib << 10U;
  }
  return std::nullopt;
}

std::optional<int> terminal_columns() {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace kiln::platform
