#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <vector>

#include "cache/config.hpp"
#include "cache/folder.hpp"
#include "cache/warnings.hpp"

namespace kiln::cache {

/// A folder as the store uses it: it never throws, and all its failures together cost one warning.
class ReadonlyTier {
 public:
  ReadonlyTier(const Path& root, Warnings& warnings) : folder_(root), warnings_(warnings) {}

  std::vector<Entry> read(const Key& key);
  std::optional<std::string> read_record(const Key& key);

 private:
  void warn(std::string_view problem);

  Folder folder_;
  Warnings& warnings_;
};

/// The same for the folder that is written, if there is one.
class WritableTier {
 public:
  WritableTier(const Config& config, Warnings& warnings);

  /// Removes the key's damaged entries if `locked`, or if its lock is free.
  std::vector<Entry> read(const Key& key, bool locked);
  void mark_used(const Key& key, const Entry& entry);
  /// Whether it was written.
  bool write(const Key& key, const Entry& entry);
  /// Nothing if it cannot be had; the caller then goes on without.
  std::optional<platform::FileLock> lock(const Key& key);

  std::optional<std::string> read_record(const Key& key);
  /// A failure is no matter for a warning: a cache that serves every kernel may well be read-only.
  void write_record(const Key& key, std::string_view value);

 private:
  bool attempt(const std::function<void(const Folder&)>& action);
  void remove_damaged(const Key& key, bool locked);

  const Config& config_;
  Warnings& warnings_;
  std::optional<Folder> folder_;
  std::atomic<bool> usage_stuck_ = false;
};

}  // namespace kiln::cache
