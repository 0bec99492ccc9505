#pragma once

#include <vector>

#include "cache/config.hpp"
#include "cache/folder.hpp"

namespace kiln::cache {

struct Surveyed {
  Folder folder;
  bool readonly;
  EntryFile file;
  bool damaged;
  Attributes attributes;  ///< none if damaged
};

/// Reads and checks every entry on disk, in the order of search. Writes nothing; throws if a file cannot be read.
std::vector<Surveyed> survey(const Config& config);

/// The names of the folders of other format versions.
std::vector<std::string> other_versions(const Path& root);

/// Whether this is "v" and a number, but not this format's.
bool is_other_version(std::string_view name);

}  // namespace kiln::cache
