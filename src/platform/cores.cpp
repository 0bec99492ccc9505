#include "platform/cores.hpp"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <thread>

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

}  // namespace kiln::platform
