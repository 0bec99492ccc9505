#include "platform/lock.hpp"

#include <algorithm>
#include <thread>

namespace kiln::platform {

// It polls, since a blocking flock can be ended only by a signal, and signals belong to the host.
std::optional<FileLock> FileLock::acquire(const Path& path, std::chrono::milliseconds patience) {
  constexpr std::chrono::microseconds first_pause{50}, longest_pause{20'000};
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (auto pause = first_pause;; pause = std::min(2 * pause, longest_pause)) {
    if (auto lock = try_acquire(path)) return lock;
    if (std::chrono::steady_clock::now() >= deadline) return std::nullopt;
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace kiln::platform
