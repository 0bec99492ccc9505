#include "jit/source/disk.hpp"

#include <algorithm>

#include "kiln/error.hpp"
#include "platform/file.hpp"
#include "platform/text.hpp"

namespace kiln::jit {
namespace {

namespace fs = std::filesystem;
using Kind = platform::FileStatus::Kind;
using platform::Path;
using platform::path_of;
using text::cat;

/// Empty if there is no such file.
std::string real_path(const Path& path) { return platform::real_path(path).value_or("").generic_string(); }

}  // namespace

std::string_view folder_of(std::string_view path) {
  return path.substr(0, path.find_last_of(platform::separators) + 1);
}

bool is_absolute(std::string_view path) {
  return (!path.empty() && platform::separators.find(path[0]) != std::string_view::npos) ||
         (path.find(':') == 1 && path_of(path).is_absolute());
}

SourceFile::SourceFile(std::string bytes) : text(std::move(bytes)), binary(text.find('\0') != std::string::npos) {
  if (binary) return;
  if (constexpr std::string_view mark = "\xEF\xBB\xBF"; text.starts_with(mark)) {
    text.erase(0, mark.size());
    readable = false;
  }
  std::size_t kept = std::min(text.find('\r'), text.size());
  for (std::size_t at = kept; at < text.size(); ++at) {
    if (text[at] == '\r' && text[at + 1] == '\n') continue;
    readable = readable && text[at] != '\r';
    text[kept++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(kept);
  scan = scan_includes(text);
}

Disk::Disk(std::string working_folder, std::map<std::string, FilePtr> files)
    : working_folder_(std::move(working_folder)),
      recorded_(std::make_shared<std::map<std::string, FilePtr>>(std::move(files))) {}

std::string Disk::normal(const std::string& path) {
  if (!is_absolute(path)) {
    std::error_code ignored;
    if (working_folder_.empty()) working_folder_ = fs::current_path(ignored).generic_string();
    return (path_of(working_folder_) / path_of(path)).lexically_normal().generic_string();
  }
  const bool is_normal = path.find("/.") == std::string::npos && path.find("//") == std::string::npos &&
                         path.find('\\') == std::string::npos;
  return is_normal ? path : path_of(path).lexically_normal().generic_string();
}

FilePtr Disk::find(const std::string& path) {
  if (const auto known = answers_.find(path); known != answers_.end()) return known->second;
  if (!recorded_) return answers_[path] = find_on_machine(path);
  const auto file = recorded_->find(normal(path));
  return answers_[path] = file != recorded_->end() ? file->second : nullptr;
}

FilePtr Disk::find_on_machine(const std::string& path) {
  const std::string folder(folder_of(path));
  const auto [real_folder, is_new] = real_folders_.try_emplace(folder);
  if (is_new) real_folder->second = real_path(path_of(folder + "."));
  if (real_folder->second.empty()) return nullptr;

  std::string real = cat(real_folder->second, real_folder->second.ends_with('/') ? "" : "/", &path[folder.size()]);
  if (const auto known = files_.find(real); known != files_.end() && known->second) return known->second;
  Path place = path_of(real);
  auto status = platform::status_of(place);
  if (status && status->kind == Kind::other) {
    real = real_path(place);
    place = path_of(real);
    status = platform::status_of(place);
  }
  if (!status || status->kind != Kind::file) return nullptr;
  FilePtr& file = files_[real];
  if (!file) file = std::make_shared<SourceFile>(platform::read_file(place, most_source_bytes));
  return file;
}

std::vector<std::string> Disk::files_below(const std::string& folder) {
  std::vector<std::string> names;
  if (recorded_) {
    const std::string prefix = normal(folder + "./");
    for (const auto& [path, file] : *recorded_) {
      if (path.starts_with(prefix)) names.push_back(path.substr(prefix.size()));
    }
    return names;
  }
  const Path root = path_of(folder + ".");
  std::error_code error;
  std::size_t seen = 0;
  constexpr auto how = fs::directory_options::follow_directory_symlink | fs::directory_options::skip_permission_denied;
  for (fs::recursive_directory_iterator item(root, how, error), end; item != end; item.increment(error)) {
    if (item->path().filename() == ".git") item.disable_recursion_pending();
    if (item->is_regular_file(error)) names.push_back(item->path().lexically_relative(root).generic_string());
    if (++seen > most_source_files)
      throw Error(ErrorCode::invalid_argument, cat(root, " holds over ", most_source_files, " files"));
  }
  std::ranges::sort(names);
  return names;
}

std::map<std::string, FilePtr> Disk::found() {
  std::map<std::string, FilePtr> files;
  for (const auto& [path, file] : answers_) {
    if (!file) continue;
    if (const auto known = files.emplace(normal(path), file).first; known->second->text != file->text) {
      throw Error(ErrorCode::invalid_argument, cat(path, " passes through a link, and a record cannot tell it from ",
                                                   known->first, "; name the folder that the link leads to"));
    }
  }
  return files;
}

std::vector<std::string> Disk::asked() const {
  std::vector<std::string> paths;
  paths.reserve(answers_.size());
  for (const auto& [path, file] : answers_) paths.push_back(path);
  return paths;
}

bool Disk::is_as_read() const try {
  Disk now;
  return !recorded_ && std::ranges::all_of(answers_, [&](const auto& answer) {
    const FilePtr file = now.find(answer.first);
    return file && answer.second ? file->text == answer.second->text : file == answer.second;
  });
} catch (const Error&) {
  return false;
}

}  // namespace kiln::jit
