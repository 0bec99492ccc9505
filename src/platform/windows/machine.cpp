// What the machine has: cores, memory and a terminal.
#include <algorithm>
#include <bit>
#include <thread>

#include "platform/cores.hpp"
#include "platform/memory.hpp"
#include "platform/terminal.hpp"
#include "platform/windows/win32.hpp"

namespace kiln::platform {

int usable_cores(const std::filesystem::path& /*quota_file*/) {
  DWORD_PTR allowed = 0, all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
  return std::max(allowed != all ? std::popcount(allowed) : static_cast<int>(std::thread::hardware_concurrency()), 1);
}

std::optional<std::size_t> available_memory() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  return GlobalMemoryStatusEx(&status) != 0 ? std::optional<std::size_t>(status.ullAvailPhys) : std::nullopt;
}

// An old console that takes no escape sequences counts as none.
std::optional<int> terminal_columns() {
  const HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
  CONSOLE_SCREEN_BUFFER_INFO info{};
  DWORD mode = 0;
  if (GetConsoleScreenBufferInfo(console, &info) == 0 || GetConsoleMode(console, &mode) == 0 ||
      SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING) == 0) {
    return std::nullopt;
  }
  return info.srWindow.Right - info.srWindow.Left + 1;
}

}  // namespace kiln::platform
