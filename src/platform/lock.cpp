#include "platform/lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <thread>

namespace kiln::platform {
namespace {

constexpr std::chrono::microseconds first_pause{50};
constexpr std::chrono::microseconds longest_pause{20'000};

bool still_named(const Descriptor& file, const Path& path) {
  struct stat opened {};
  struct stat named {};
  return ::fstat(file.get(), &opened) == 0 && ::lstat(path.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

}  // namespace

// It polls, since a blocking flock can be ended only by a signal, and signals belong to the host.
std::optional<FileLock> FileLock::acquire(const Path& path, std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (auto pause = first_pause;; pause = std::min(2 * pause, longest_pause)) {
    Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600));
    if (!file) fail("make the lock", path);
    if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) {
      // The last holder may have removed the file after it was opened here.
      if (still_named(file, path)) return FileLock(path, std::move(file));
    } else if (errno != EWOULDBLOCK && errno != EINTR && errno != ESTALE) {
      fail("lock", path);
    }
    if (std::chrono::steady_clock::now() >= deadline) return std::nullopt;
    std::this_thread::sleep_for(pause);
  }
}

FileLock::~FileLock() {
  if (!file_) return;
  if (still_named(file_, path_)) remove_file(path_);
  // Closing would not do: a child forked meanwhile shares the lock.
  ::flock(file_.get(), LOCK_UN);
}

}  // namespace kiln::platform
