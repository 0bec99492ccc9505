#include "platform/memory.hpp"

#include <fstream>
#include <string>

namespace kiln::platform {

std::optional<std::size_t> available_memory() {
  std::ifstream words("/proc/meminfo");
  std::size_t kib = 0;
  for (std::string word; words >> word;) {
    if (word == "MemAvailable:" && words >> kib) return kib << 10U;
  }
  return std::nullopt;
}

}  // namespace kiln::platform
