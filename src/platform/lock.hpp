#pragma once

#include <chrono>
#include <optional>

#include "platform/file.hpp"

namespace kiln::platform {

/// Excludes other threads and processes. The system releases it when its holder dies. Its file is there only while
/// it is held, or after a holder was killed.
class FileLock {
 public:
  /// Nothing if another still holds the lock after `patience`. Throws if the file cannot be made or locked.
  static std::optional<FileLock> acquire(const Path& path, std::chrono::milliseconds patience);

  FileLock(FileLock&&) noexcept = default;
  FileLock& operator=(FileLock&& other) noexcept {
    std::swap(path_, other.path_);
    std::swap(file_, other.file_);
    return *this;
  }
  ~FileLock();

 private:
  /// One attempt, without waiting.
  static std::optional<FileLock> try_acquire(const Path& path);

  FileLock(Path path, Descriptor file) : path_(std::move(path)), file_(std::move(file)) {}

  Path path_;
  Descriptor file_;
};

}  // namespace kiln::platform
