#pragma once

#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "cache/config.hpp"

namespace kiln::cache {

/// Passes on the first warning about each subject.
class Warnings {
 public:
  explicit Warnings(Warn warn) : warn_(std::move(warn)) {}

  void once(std::string_view subject, std::string_view message) {
    {
      const std::lock_guard lock(mutex_);
      if (!subjects_.emplace(subject).second) return;
    }
    if (warn_) warn_(message);
  }

 private:
  Warn warn_;
  std::mutex mutex_;
  std::set<std::string> subjects_;
};

}  // namespace kiln::cache
