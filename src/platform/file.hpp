#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "platform/system.hpp"

/// A function here that fails throws kiln::Error (bad_file) with the path and the system's reason.
namespace kiln::platform {

using Path = std::filesystem::path;

/// The path that this text names. On Windows the text is UTF-8, which Path's own constructor does not assume.
Path path_of(std::string_view text);

template <class Texts>
std::vector<Path> paths_of(const Texts& texts) {
  std::vector<Path> paths;
  paths.reserve(texts.size());
  for (const auto& text : texts) paths.push_back(path_of(text));
  return paths;
}

/// Who may read a new file or folder. Only its owner may ever write to it, unless the umask decides. In the
/// last two cases, what root makes belongs to the owner of the folder that it is in.
enum class Access { by_umask, owner, everyone };

/// Owns an open file.
class Descriptor {
 public:
  using Number = std::conditional_t<is_windows, std::intptr_t, int>;  ///< a HANDLE on Windows

  explicit Descriptor(Number number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] Number get() const { return number_; }
  [[nodiscard]] Number release() { return std::exchange(number_, -1); }
  explicit operator bool() const { return number_ != -1; }

 private:
  Number number_;
};

/// Throws "cannot ACTION PATH: REASON", the reason being that of this thread's last failed call of the system.
[[noreturn]] void fail(std::string_view action, const Path& path);

/// Opens a regular file for reading, without hanging on a pipe. The result is empty if there is no such file.
Descriptor open_if_present(const Path& path);

/// Throws if there is no such file.
Descriptor open_existing(const Path& path);

/// In these three, `path` is for messages. Reading gives 0 bytes at the end of the file.
std::uint64_t size_of(const Descriptor& file, const Path& path);
std::size_t read_some(const Descriptor& file, const Path& path, std::span<char> buffer);
void write_all(const Descriptor& file, const Path& path, std::string_view bytes);

std::string read_file(const Path& path, std::uint64_t max_bytes);
std::optional<std::string> read_file_if_present(const Path& path, std::uint64_t max_bytes);

/// Adds to the end of a file, making it if need be, in one write: what several processes add is not interleaved. If
/// an earlier write was cut short, these lines still begin a new one.
void append_lines(const Path& path, std::string_view lines);

/// Rewrites a small file in place, which needs no free space. Readers must be locked out meanwhile.
void overwrite_file(const Path& path, std::string_view bytes, Access access);

/// A file that appears under its name whole or not at all. Until then it has a unique name that ends in ".tmp".
class PendingFile {
 public:
  /// `folder` must be on the file system of the final name.
  PendingFile(const Path& folder, Access access);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  void write(std::string_view bytes);
  /// Replaces what was at `path`.
  void publish(const Path& path);

  /// Whether a file of this name is one of these, as a killed process leaves it.
  static bool is_pending_name(std::string_view name);
  /// A new one of those names.
  static std::string unique_name();

 private:
  Path path_;
  Descriptor file_;
};

/// Makes or replaces a file atomically.
void publish_file(const Path& path, std::string_view bytes, Access access = Access::by_umask);

/// Makes a folder and its missing parents. Folders that exist keep their permissions.
void make_folders(const Path& path, Access access);

/// The names in a folder, in no order; none if there is no such folder.
std::vector<std::string> list_folder(const Path& path);

struct FileStatus {
  enum class Kind { file, folder, other };
  Kind kind = Kind::other;
  std::uint64_t bytes = 0;
  std::chrono::system_clock::time_point modified;
  bool readable_by_everyone = false;
};

/// Of the name itself: a symbolic link is `other`.
std::optional<FileStatus> status_of(const Path& path) noexcept;

/// Absolute, with every link followed. Nothing if there is no such file.
std::optional<Path> real_path(const Path& path);

/// A name under which a library that calls fopen() can open the file. On Windows that takes ASCII and few characters,
/// so it may be the short name; nothing if there is none. Elsewhere it is the path itself.
std::optional<std::string> narrow_name(const std::string& path);

/// Text that changes when the file behind `path` (links followed) is replaced or rewritten.
std::optional<std::string> file_identity(const Path& path);

/// What the system knows of a file's state, links followed. No write leaves it the same, whatever times it sets.
struct FileStamp {
  std::uint64_t number;  ///< on its file system
  std::uint64_t bytes;
  std::chrono::system_clock::time_point changed;
};
std::optional<FileStamp> stamp_of(const std::string& path) noexcept;

/// Sets the time of modification to now, if that is allowed.
void touch(const Path& path) noexcept;
/// Lets everyone read a file or list a folder.
void open_to_everyone(const Path& path);
bool can_write(const Path& path) noexcept;
/// Whether this call removed it.
bool remove_file(const Path& path) noexcept;
bool remove_folder_if_empty(const Path& path) noexcept;

/// A whole file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(const Path& path);
  MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  MappedFile& operator=(MappedFile&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MappedFile();

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::span<const std::byte> bytes_;
};

}  // namespace kiln::platform
