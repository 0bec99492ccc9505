#pragma once

#include <memory>
#include <mutex>

#include "platform/temporary.hpp"

namespace kiln::jit {

/// Holds precompiled headers, and the copies that they were made from, for as long as a runtime lasts.
class Workspace {
 public:
  /// Makes it at the first call. Throws bad_file.
  const std::filesystem::path& folder() {
    const std::scoped_lock lock(mutex_);
    if (!folder_) folder_ = std::make_unique<platform::TemporaryFolder>();
    return folder_->path();
  }

 private:
  std::mutex mutex_;
  std::unique_ptr<platform::TemporaryFolder> folder_;
};

}  // namespace kiln::jit
