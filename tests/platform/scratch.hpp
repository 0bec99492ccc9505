#pragma once

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/file.hpp"
#include "platform/process.hpp"
#include "platform/temporary.hpp"

namespace kiln::platform::test {

namespace fs = std::filesystem;

/// A folder that goes with its test. Any user may enter it.
class Scratch {
 public:
  Scratch() { fs::permissions(path_, fs::perms{0755}); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    for (fs::recursive_directory_iterator item(path_, ignored), end; item != end; item.increment(ignored)) {
      if (fs::is_directory(item->symlink_status(ignored))) fs::permissions(*item, fs::perms::owner_all, ignored);
    }
  }

  [[nodiscard]] const Path& path() const { return path_; }
  Path operator/(const Path& name) const { return path_ / name; }

 private:
  TemporaryFolder folder_;
  Path path_ = folder_.path();
};

/// Writes in place, as another program would.
inline void write(const Path& path, std::string_view bytes) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
}

inline std::string read(const Path& path) { return read_file(path, 1 << 30); }

/// The files below a folder, sorted.
inline std::vector<Path> files_in(const Path& folder) {
  std::vector<Path> files;
  std::error_code ignored;
  for (const auto& item : fs::recursive_directory_iterator(folder, ignored)) {
    if (item.is_regular_file()) files.push_back(item.path());
  }
  std::sort(files.begin(), files.end());
  return files;
}

inline void make_read_only(const Path& folder) {
  constexpr auto writing = fs::perms{0222};
  for (const auto& item : fs::recursive_directory_iterator(folder)) {
    fs::permissions(item, writing, fs::perm_options::remove);
  }
  fs::permissions(folder, writing, fs::perm_options::remove);
}

/// Sets or unsets a variable until the end of the scope.
class Variable {
 public:
  Variable(const char* name, const std::optional<std::string>& value) : name_(name) {
    if (const std::string old = raw_environment(name); !old.empty()) old_ = old;
    set(value);
  }
  template <std::same_as<Path> Value>
  Variable(const char* name, const Value& value) : Variable(name, std::optional(value.string())) {}
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { set(old_); }

 private:
  void set(const std::optional<std::string>& value) const {
#ifdef _WIN32
    ::_wputenv_s(path_of(name_).c_str(), path_of(value.value_or("")).c_str());
#else
    value ? ::setenv(name_, value->c_str(), 1) : ::unsetenv(name_);
#endif
  }

  const char* name_;
  std::optional<std::string> old_;
};

}  // namespace kiln::platform::test
