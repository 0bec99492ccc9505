#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "platform/file.hpp"

namespace kiln::cli {

/// A folder inside another program's installation. A list in it has the name and the hash of each file that kiln has
/// put there, and no other file is ever overwritten or removed.
class OwnedFolder {
 public:
  explicit OwnedFolder(platform::Path path);

  /// Leaves copies of these files as all that is kiln's. Throws, and changes nothing, if one would replace a foreign
  /// file.
  void fill(const std::vector<platform::Path>& files);

  /// Removes what is kiln's, and the folder if that empties it. Returns the files' names.
  std::vector<std::string> clear();

 private:
  [[nodiscard]] bool owns(const std::string& name) const;
  void save_list() const;
  std::vector<std::string> remove_all_but(const std::set<std::string>& kept);

  platform::Path path_;
  std::multimap<std::string, std::string> hashes_;  ///< by name
};

}  // namespace kiln::cli
