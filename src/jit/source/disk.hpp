#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "jit/source/includes.hpp"

namespace kiln::jit {

/// The most that one kernel's sources may have.
inline constexpr std::size_t most_source_bytes = 64 << 20;
inline constexpr std::size_t most_source_files = 10'000;

/// A text without a byte order mark, and with line feeds alone, so that it has one key however it was saved.
struct SourceFile {
  explicit SourceFile(std::string bytes);
  SourceFile(const SourceFile&) = delete;
  SourceFile& operator=(const SourceFile&) = delete;

  std::string text;
  bool binary = false;   ///< it has NUL bytes, and is not scanned
  bool readable = true;  ///< NVRTC reads it as it was saved: it had no mark, and no line ended in CR alone
  IncludeScan scan;
};

using FilePtr = std::shared_ptr<const SourceFile>;

/// The files that a kernel's includes are looked for among: this machine's, or those of a record. Each is read once,
/// so that what was hashed is known afterwards. Two paths to one file give the same pointer.
class Disk {
 public:
  Disk() = default;
  /// A record's. `files` is as found() gave it.
  Disk(std::string working_folder, std::map<std::string, FilePtr> files);

  /// Null if there is no such regular file.
  FilePtr find(const std::string& path);

  /// The same among this machine's files, even for a record. found() leaves these out.
  FilePtr find_on_machine(const std::string& path);

  /// The paths, relative to `folder`, of all files below it, sorted. Throws if there are too many.
  std::vector<std::string> files_below(const std::string& folder);

  /// Absolute, and without "." and "..".
  std::string normal(const std::string& path);

  /// What find() has found, by normal path.
  [[nodiscard]] std::map<std::string, FilePtr> found();

  /// Each path that find() was given.
  [[nodiscard]] std::vector<std::string> asked() const;

  /// Whether the machine's files are still what find() has answered. A record's never are.
  [[nodiscard]] bool is_as_read() const;

  [[nodiscard]] bool is_recorded() const { return recorded_ != nullptr; }

 private:
  std::string working_folder_;
  std::shared_ptr<const std::map<std::string, FilePtr>> recorded_;
  std::unordered_map<std::string, FilePtr> answers_;           ///< by the path that was asked for
  std::unordered_map<std::string, FilePtr> files_;             ///< by real path
  std::unordered_map<std::string, std::string> real_folders_;  ///< empty for one that is not there
};

/// The part of a path up to and with its last separator. Sources have thousands of paths, and these are much quicker
/// than std::filesystem's.
std::string_view folder_of(std::string_view path);
bool is_absolute(std::string_view path);

}  // namespace kiln::jit
