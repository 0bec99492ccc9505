#include "platform/lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>

namespace kiln::platform {
namespace {

bool still_named(const Descriptor& file, const Path& path) {
  struct stat opened {};
  struct stat named {};
  return ::fstat(file.get(), &opened) == 0 && ::lstat(path.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

}  // namespace

std::optional<FileLock> FileLock::try_acquire(const Path& path) {
  Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600));
  if (!file) fail("make the lock", path);
  if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) {
    // The last holder may have removed the file after it was opened here.
    if (still_named(file, path)) return FileLock(path, std::move(file));
  } else if (errno != EWOULDBLOCK && errno != EINTR && errno != ESTALE) {
    fail("lock", path);
  }
  return std::nullopt;
}

FileLock::~FileLock() {
  if (!file_) return;
  if (still_named(file_, path_)) remove_file(path_);
  // Closing would not do: a child forked meanwhile shares the lock.
  ::flock(file_.get(), LOCK_UN);
}

}  // namespace kiln::platform
