#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cache/entry.hpp"
#include "platform/file.hpp"
#include "platform/lock.hpp"

namespace kiln::cache {

using platform::Path;

/// The folder of this format's files. Other versions have their own beside it, which kiln leaves alone.
inline constexpr std::string_view version_folder = "v1";

struct EntryName {
  Key key;
  Key variant;

  /// Where the entry lies below a cache's folder, and in a bundle.
  [[nodiscard]] std::string path() const;
  /// The inverse of path().
  static std::optional<EntryName> parse(std::string_view path);
  /// Nothing unless the bytes are whole and belong under this name.
  [[nodiscard]] std::optional<Entry> decode(std::string_view bytes) const;

  bool operator==(const EntryName&) const = default;
  bool operator<(const EntryName& other) const { return key == other.key ? variant < other.variant : key < other.key; }
};

struct EntryFile {
  EntryName name;
  std::uint64_t bytes;
  std::chrono::system_clock::time_point last_used;
};

struct Loaded {
  enum class State { sound, damaged, gone };
  State state;
  Entry entry{};
};

/// The files of one cache folder, as docs/cache-format.md lays them out. Holds no state; failures throw kiln::Error.
class Folder {
 public:
  explicit Folder(Path root, bool shared = false) : root_(std::move(root)), shared_(shared) {}

  [[nodiscard]] const Path& root() const { return root_; }
  [[nodiscard]] Path path_of(const EntryName& name) const { return root_ / name.path(); }

  /// One key's entries, sorted.
  [[nodiscard]] std::vector<EntryName> names(const Key& key) const;
  /// Every entry, sorted, without names that kiln does not give. An entry may be a link, but a folder that is one is
  /// not this cache's to change, and is passed over. With `problems`, so is one that cannot be listed.
  [[nodiscard]] std::vector<EntryFile> scan(std::vector<std::string>* problems = nullptr) const;
  /// The same with linked folders, as a look-up sees them.
  [[nodiscard]] std::vector<EntryFile> scan_through_links() const;
  [[nodiscard]] Loaded load(const EntryName& name) const;
  void write(const EntryName& name, std::string_view encoded) const;
  /// Whether this call removed it.
  bool remove(const EntryName& name) const;

  [[nodiscard]] std::optional<std::string> read_record(const Key& key) const;
  void write_record(const Key& key, std::string_view value) const;
  void remove_records() const;

  /// The running total of the entries' sizes; nothing if it was lost. Both need the lock from lock_usage().
  [[nodiscard]] std::optional<std::uint64_t> read_usage() const;
  void write_usage(std::uint64_t bytes) const;

  [[nodiscard]] std::optional<platform::FileLock> lock(const Key& key, std::chrono::milliseconds patience) const;
  [[nodiscard]] std::optional<platform::FileLock> lock_usage(std::chrono::milliseconds patience) const;

  /// Removes what killed processes left: locks that nobody holds, and unfinished files of at least this age.
  void remove_debris(std::chrono::seconds age) const;
  /// Lets every user read what kiln wrote here, and will write.
  void share() const;

 private:
  [[nodiscard]] Path part(std::string_view name) const { return root_ / version_folder / name; }
  [[nodiscard]] std::vector<EntryFile> scan_with(
      const std::function<std::vector<std::string>(const Path&)>& list) const;
  [[nodiscard]] platform::Access access() const;
  [[nodiscard]] std::optional<platform::FileLock> lock_named(std::string_view name,
                                                             std::chrono::milliseconds patience) const;
  void publish(const Path& path, std::string_view bytes) const;

  Path root_;
  bool shared_;
};

}  // namespace kiln::cache
