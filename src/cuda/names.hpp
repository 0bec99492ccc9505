// What NVIDIA calls its libraries: libcublas.so.12.9.1 on Linux, and cublas64_12.dll on Windows.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "platform/system.hpp"
#include "platform/text.hpp"

namespace kiln::cuda {

inline constexpr std::string_view driver_file = platform::is_windows ? "nvcuda.dll" : "libcuda.so.1";

/// The start of a library's file name, such as that of "nvrtc", with as much of its version as is given.
inline std::string file_prefix(std::string_view library, int major = 0, std::optional<int> minor = {}) {
  using text::cat;
  if (platform::is_windows) return cat(library, "64_", major != 0 ? cat(major) : "", minor ? cat(*minor) : "");
  return cat("lib", library, ".so", major != 0 ? cat('.', major) : "", minor ? cat('.', *minor) : "");
}

/// Whether nothing but a version follows the prefix.
inline bool is_library(std::string_view name, std::string_view prefix) {
  if (!name.starts_with(prefix) || (platform::is_windows && !name.ends_with(".dll"))) return false;
  if (platform::is_windows) name.remove_suffix(platform::library_suffix.size());
  return name.find_first_not_of(platform::is_windows ? "_0123456789" : ".0123456789", prefix.size()) ==
         std::string_view::npos;
}

}  // namespace kiln::cuda
