#include "cache/folder.hpp"

#include <algorithm>

#include "kiln/error.hpp"
#include "platform/text.hpp"

namespace kiln::cache {
namespace {

using platform::FileStatus;

constexpr std::string_view entries = "entries";
constexpr std::string_view records = "records";
constexpr std::string_view locks = "locks";
constexpr std::string_view pending = "tmp";
constexpr std::string_view usage = "usage";
constexpr std::string_view entry_suffix = ".entry";

constexpr std::size_t shard_digits = 2;
constexpr std::uint64_t max_record_bytes = 16 << 20;
constexpr int publish_attempts = 8;

std::string key_folder(const Key& key) {
  const std::string hex = key.hex();
  return text::cat(version_folder, '/', entries, '/', hex.substr(0, shard_digits), '/', hex);
}

std::optional<Key> parse_variant(std::string_view file_name) {
  if (!file_name.ends_with(entry_suffix)) return std::nullopt;
  return Key::parse(file_name.substr(0, file_name.size() - entry_suffix.size()));
}

bool is(FileStatus::Kind kind, const Path& path) {
  const auto status = platform::status_of(path);
  return status && status->kind == kind;
}

std::vector<std::string> list_unless_link(const Path& folder) {
  if (is(FileStatus::Kind::other, folder)) return {};
  return platform::list_folder(folder);
}

// Nothing if the file is missing. One that is too long, or no regular file, reads as empty, and so as damaged.
std::optional<std::string> read_bounded(const Path& path, std::uint64_t max_bytes) {
  try {
    return platform::read_file_if_present(path, max_bytes);
  } catch (const Error&) {
    const auto status = platform::status_of(path);
    if (status && (status->kind != FileStatus::Kind::file || status->bytes > max_bytes)) return "";
    throw;
  }
}

// Records and the running total are entries without attributes, for the checksum's sake.
std::string encode_value(const Key& key, std::string_view value) { return encode(key, {{}, std::string(value)}); }

std::optional<std::string> read_value(const Path& path, const Key& key) {
  auto entry = decode(key, read_bounded(path, max_record_bytes).value_or(""));
  if (!entry) return std::nullopt;
  return std::move(entry->payload);
}

}  // namespace

std::string EntryName::path() const { return text::cat(key_folder(key), '/', variant.hex(), entry_suffix); }

std::optional<EntryName> EntryName::parse(std::string_view path) {
  const auto parts = text::split(path, '/');
  if (parts.size() < 2) return std::nullopt;
  const auto key = Key::parse(parts[parts.size() - 2]);
  const auto variant = parse_variant(parts.back());
  if (!key || !variant) return std::nullopt;
  const EntryName name{*key, *variant};
  if (name.path() != path) return std::nullopt;
  return name;
}

std::optional<Entry> EntryName::decode(std::string_view bytes) const {
  auto entry = cache::decode(key, bytes);
  if (entry && variant_of(entry->attributes) != variant) return std::nullopt;
  return entry;
}

std::vector<EntryName> Folder::names(const Key& key) const {
  std::vector<EntryName> found;
  for (const auto& file_name : platform::list_folder(root_ / key_folder(key))) {
    if (const auto variant = parse_variant(file_name)) found.push_back({key, *variant});
  }
  std::sort(found.begin(), found.end());
  return found;
}

std::vector<EntryFile> Folder::scan_with(const std::function<std::vector<std::string>(const Path&)>& list) const {
  std::vector<EntryFile> files;
  const auto add_entries = [&](const Key& key) {
    for (const auto& file_name : list(root_ / key_folder(key))) {
      const auto variant = parse_variant(file_name);
      const Path path = root_ / key_folder(key) / file_name;
      const auto own = variant ? platform::status_of(path) : std::nullopt;
      const bool is_link = own && own->kind == FileStatus::Kind::other;
      const auto real = is_link ? platform::status_of(platform::real_path(path).value_or(path)) : own;
      if (real && real->kind == FileStatus::Kind::file) files.push_back({{key, *variant}, real->bytes, own->modified});
    }
  };
  const Path top = part(entries);
  for (const auto& shard : list(top)) {
    if (shard.size() != shard_digits) continue;
    for (const auto& hex : list(top / shard)) {
      if (const auto key = Key::parse(hex); key && hex.starts_with(shard)) add_entries(*key);
    }
  }
  std::sort(files.begin(), files.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  return files;
}

std::vector<EntryFile> Folder::scan(std::vector<std::string>* problems) const {
  return scan_with([&](const Path& folder) -> std::vector<std::string> {
    try {
      return list_unless_link(folder);
    } catch (const Error& error) {
      if (problems == nullptr) throw;
      problems->emplace_back(error.what());
      return {};
    }
  });
}

std::vector<EntryFile> Folder::scan_through_links() const { return scan_with(platform::list_folder); }

Loaded Folder::load(const EntryName& name) const {
  const auto bytes = read_bounded(path_of(name), max_entry_bytes);
  if (!bytes) return {Loaded::State::gone};
  auto entry = name.decode(*bytes);
  if (!entry) return {Loaded::State::damaged};
  return {Loaded::State::sound, std::move(*entry)};
}

void Folder::write(const EntryName& name, std::string_view encoded) const {
  if (encoded.size() > max_entry_bytes) {
    throw Error(ErrorCode::invalid_argument,
                text::cat("an entry has ", encoded.size(), " bytes, and the limit is ", max_entry_bytes));
  }
  publish(path_of(name), encoded);
}

bool Folder::remove(const EntryName& name) const {
  const Path path = path_of(name);
  if (!platform::remove_file(path)) {
    if (platform::status_of(path) && !platform::can_write(path.parent_path())) platform::fail("remove", path);
    return false;
  }
  if (platform::remove_folder_if_empty(path.parent_path())) {
    platform::remove_folder_if_empty(path.parent_path().parent_path());
  }
  return true;
}

std::optional<std::string> Folder::read_record(const Key& key) const {
  return read_value(part(records) / key.hex(), key);
}

void Folder::write_record(const Key& key, std::string_view value) const {
  publish(part(records) / key.hex(), encode_value(key, value));
}

void Folder::remove_records() const {
  for (const auto& name : list_unless_link(part(records))) {
    if (Key::parse(name)) platform::remove_file(part(records) / name);
  }
}

std::optional<std::uint64_t> Folder::read_usage() const {
  return text::parse_number<std::uint64_t>(read_value(part(usage), Key{}).value_or(""));
}

void Folder::write_usage(std::uint64_t bytes) const {
  platform::overwrite_file(part(usage), encode_value(Key{}, text::cat(bytes)), access());
}

std::optional<platform::FileLock> Folder::lock(const Key& key, std::chrono::milliseconds patience) const {
  return lock_named(key.hex(), patience);
}

std::optional<platform::FileLock> Folder::lock_usage(std::chrono::milliseconds patience) const {
  return lock_named(usage, patience);
}

void Folder::remove_debris(std::chrono::seconds age) const {
  for (const auto& name : list_unless_link(part(locks))) {
    // Whoever releases a lock removes its file.
    if (Key::parse(name) && is(FileStatus::Kind::file, part(locks) / name)) {
      platform::FileLock::acquire(part(locks) / name, {});
    }
  }
  const auto cutoff = std::chrono::system_clock::now() - age;
  for (const auto& name : list_unless_link(part(pending))) {
    const auto status = platform::status_of(part(pending) / name);
    if (status && status->modified <= cutoff && platform::PendingFile::is_pending_name(name)) {
      platform::remove_file(part(pending) / name);
    }
  }
}

void Folder::share() const {
  const auto version = platform::status_of(root_ / version_folder);
  if (!version || !version->readable_by_everyone) {
    for (const EntryFile& file : scan()) {
      const Path path = path_of(file.name);
      if (!is(FileStatus::Kind::file, path)) continue;
      for (const Path& step : {path, path.parent_path(), path.parent_path().parent_path()}) {
        platform::open_to_everyone(step);
      }
    }
    for (const auto& name : list_unless_link(part(records))) {
      if (Key::parse(name)) platform::open_to_everyone(part(records) / name);
    }
    for (const auto name : {entries, records, locks, pending, usage}) platform::open_to_everyone(part(name));
    // Last, since it marks the work as done.
    platform::open_to_everyone(root_ / version_folder);
  }
  platform::open_to_everyone(root_);
}

// A cache that was shared once stays so, or a later run would add entries that its readers cannot open.
platform::Access Folder::access() const {
  if (shared_) return platform::Access::everyone;
  const auto version = platform::status_of(root_ / version_folder);
  const bool was_shared = version && version->kind == FileStatus::Kind::folder && version->readable_by_everyone;
  return was_shared ? platform::Access::everyone : platform::Access::owner;
}

std::optional<platform::FileLock> Folder::lock_named(std::string_view name, std::chrono::milliseconds patience) const {
  platform::make_folders(part(locks), access());
  return platform::FileLock::acquire(part(locks) / name, patience);
}

// It tries again because an eviction may remove the folder, still empty, between its making and the renaming.
void Folder::publish(const Path& path, std::string_view bytes) const {
  const platform::Access readers = access();
  for (int attempt = 1;; ++attempt) {
    platform::make_folders(part(pending), readers);
    platform::PendingFile file(part(pending), readers);
    file.write(bytes);
    try {
      platform::make_folders(path.parent_path(), readers);
      return file.publish(path);
    } catch (const Error&) {
      if (attempt == publish_attempts) throw;
    }
  }
}

}  // namespace kiln::cache
