#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace kiln::platform {

/// A dynamic library. It is never unloaded: CUDA's libraries leave threads and exit handlers behind.
class Library {
 public:
  /// A bare file name is looked up by the system's loader. On failure the object is false and error() says why.
  explicit Library(const std::filesystem::path& file);

  /// The module that holds this address, with those that it depends on. The program counts as one.
  static Library around(const void* address);

  /// The first of the process's modules that has the symbol, whatever it is called and however it was loaded.
  static Library exporting(const char* symbol);

  explicit operator bool() const { return handle_ != nullptr; }
  [[nodiscard]] const std::string& error() const { return error_; }

  /// Null if the library lacks it.
  template <class Signature>
  [[nodiscard]] Signature* function(const char* symbol) const {
    return reinterpret_cast<Signature*>(address(symbol));
  }

 private:
  Library() = default;
  static Library loaded(const char* file);
  [[nodiscard]] void* address(const char* symbol) const;

  void* handle_ = nullptr;
  std::string error_;
};

/// The folders in which the system's loader looks, in its order.
std::vector<std::filesystem::path> loader_folders();

}  // namespace kiln::platform
