#pragma once

#include <filesystem>

namespace kiln::platform {

/// A new folder among the system's temporary files, for its owner alone. It is removed with all that it holds.
class TemporaryFolder {
 public:
  /// Throws bad_file.
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace kiln::platform
