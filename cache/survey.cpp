#include "cache/survey.hpp"

#include <algorithm>

#include "platform/text.hpp"

namespace kiln::cache {

std::vector<Surveyed> survey(const Config& config) {
  std::vector<Surveyed> found;
  const auto add = [&](const Folder& folder, bool readonly) {
    for (const EntryFile& file : folder.scan_through_links()) {
      Loaded loaded = folder.load(file.name);
      if (loaded.state == Loaded::State::gone) continue;
      found.push_back(
          {folder, readonly, file, loaded.state == Loaded::State::damaged, std::move(loaded.entry.attributes)});
    }
  };
  for (const Path& root : config.readonly) add(Folder(root), true);
  if (config.folder) add(Folder(*config.folder), false);
  return found;
}

std::vector<std::string> other_versions(const Path& root) {
  std::vector<std::string> names = platform::list_folder(root);
  std::erase_if(names, [](const std::string& name) { return !is_other_version(name); });
  std::sort(names.begin(), names.end());
  return names;
}

bool is_other_version(std::string_view name) {
  return name != version_folder && name.starts_with('v') && text::parse_number<unsigned>(name.substr(1));
}

}  // namespace kiln::cache
