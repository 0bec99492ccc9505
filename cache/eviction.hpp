#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "cache/folder.hpp"

/// Keeps a folder within its size. All of it is safe beside readers and writers; failures throw kiln::Error.
namespace kiln::cache {

struct Tally {
  std::uint64_t entries = 0;
  std::uint64_t bytes = 0;

  void add(std::uint64_t entry_bytes) {
    ++entries;
    bytes += entry_bytes;
  }
};

struct Eviction {
  Tally removed;
  Tally kept;
};

/// Adds a new entry to the running total. Only when that passes the limit, or was lost, is the folder scanned; it is
/// then cut to nine tenths, so that the next scan is far off. The new entry stays, since others may be waiting for it.
void account_for(const Folder& folder, const EntryName& added, std::uint64_t bytes, std::uint64_t max_bytes,
                 std::chrono::milliseconds patience);

/// Removes the least recently used entries until the rest fit, those unused for `max_age`, and old debris.
Eviction prune(const Folder& folder, std::uint64_t max_bytes, std::optional<std::chrono::seconds> max_age = {});

/// Removes all entries, records and debris.
Eviction clear(const Folder& folder);

}  // namespace kiln::cache
