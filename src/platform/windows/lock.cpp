// A lock is a file that is open with no sharing. The system closes and removes it when its holder dies.
#include "platform/lock.hpp"

#include "platform/windows/win32.hpp"

namespace kiln::platform {

std::optional<FileLock> FileLock::try_acquire(const Path& path) {
  Descriptor file = open_file(path, GENERIC_READ | DELETE, OPEN_ALWAYS, FILE_FLAG_DELETE_ON_CLOSE, 0);
  if (file) return FileLock(path, std::move(file));
  const DWORD reason = GetLastError();
  // While the last holder's file is being removed, access is denied too.
  const bool is_held = reason == ERROR_SHARING_VIOLATION || reason == ERROR_DELETE_PENDING ||
                       (reason == ERROR_ACCESS_DENIED && can_write(path.parent_path()));
  SetLastError(reason);
  if (!is_held) fail("make the lock", path);
  return std::nullopt;
}

FileLock::~FileLock() = default;

}  // namespace kiln::platform
