#pragma once

#include <cstdint>
#include <vector>

#include "cache/config.hpp"
#include "cache/eviction.hpp"
#include "cache/survey.hpp"

/// A bundle is a .tar.zst of entries, under the names that they have in a cache folder. Failures throw kiln::Error.
namespace kiln::cache {

inline constexpr std::uint64_t max_bundle_members = 1'000'000;

/// The bytes depend only on which entries are given, not on their order, age or place. Of two with one name, the
/// first counts. `file` appears whole or not at all.
Tally export_bundle(const std::vector<Surveyed>& entries, const Path& file);

struct Imported {
  Tally added;
  Tally present;              ///< the cache had these already
  std::uint64_t skipped = 0;  ///< files of other format versions
  Tally evicted;              ///< older entries that made room
};

/// Checks the whole bundle before it writes any of it. One that holds more than `max_bytes` is refused.
Imported import_bundle(const Path& file, const Folder& folder, std::uint64_t max_bytes);

}  // namespace kiln::cache
