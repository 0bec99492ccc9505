#include "cli/owned_folder.hpp"

#include "cache/key.hpp"
#include "kiln/error.hpp"
#include "platform/text.hpp"

namespace kiln::cli {
namespace {

using platform::Path;
using text::cat;

constexpr const char* list_name = "installed-by-kiln.txt";

std::string_view bytes_of(const platform::MappedFile& file) {
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

std::string hash_of(const Path& file) { return cache::Key::of(bytes_of(platform::MappedFile(file))).hex(); }

}  // namespace

OwnedFolder::OwnedFolder(Path path) : path_(std::move(path)) {
  const std::string list = platform::read_file_if_present(path_ / list_name, 1 << 20).value_or("");
  for (const std::string_view line : text::split(list, '\n')) {
    const std::string_view hash = line.substr(0, line.find(' ')), name = text::trim(line.substr(hash.size()));
    if (!cache::Key::parse(hash) || name.empty() || name.find_first_of("/\\") != std::string_view::npos)
      throw Error(ErrorCode::bad_file, cat(path_ / list_name, " is not as kiln writes it; move the folder away"));
    hashes_.emplace(name, hash);
  }
}

bool OwnedFolder::owns(const std::string& name) const {
  const Path file = path_ / platform::path_of(name);
  const auto [first, last] = hashes_.equal_range(name);
  const auto status = platform::status_of(file);
  if (first == last || !status || status->kind != platform::FileStatus::Kind::file) return false;
  return std::any_of(first, last, [hash = hash_of(file)](const auto& listed) { return listed.second == hash; });
}

void OwnedFolder::save_list() const {
  std::string list;
  for (const auto& [name, hash] : hashes_) list += cat(hash, ' ', name, '\n');
  platform::publish_file(path_ / list_name, list, platform::Access::everyone);
}

std::vector<std::string> OwnedFolder::remove_all_but(const std::set<std::string>& kept) {
  std::vector<std::string> removed;
  for (const auto& [name, hash] : hashes_) {
    if (kept.contains(name) || !owns(name)) continue;
    if (!platform::remove_file(path_ / platform::path_of(name)))
      platform::fail("remove", path_ / platform::path_of(name));
    removed.push_back(name);
  }
  return removed;
}

void OwnedFolder::fill(const std::vector<Path>& files) {
  std::multimap<std::string, std::string> wanted;
  std::set<std::string> names;
  for (const Path& file : files) {
    const std::string name = file.filename().string();
    if (platform::status_of(path_ / file.filename()) && !owns(name))
      throw Error(ErrorCode::bad_file,
                  cat(path_ / file.filename(), " was not put there by kiln, or has changed since; move it away"));
    wanted.emplace(name, hash_of(file));
    names.insert(name);
  }
  // While files are being replaced, the list has both hashes, so a run that is cut short can be repeated.
  platform::make_folders(path_, platform::Access::everyone);
  hashes_.insert(wanted.begin(), wanted.end());
  save_list();
  for (const Path& file : files)
    platform::publish_file(path_ / file.filename(), bytes_of(platform::MappedFile(file)), platform::Access::everyone);
  remove_all_but(names);
  hashes_ = std::move(wanted);
  save_list();
}

std::vector<std::string> OwnedFolder::clear() {
  std::vector<std::string> removed = remove_all_but({});
  platform::remove_file(path_ / list_name);
  platform::remove_folder_if_empty(path_);
  return removed;
}

}  // namespace kiln::cli
