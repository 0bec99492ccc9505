#pragma once

#include <span>
#include <string_view>

namespace kiln::jit {

/// A file of kernels-src. cmake/Embed.cmake writes the table.
struct EmbeddedFile {
  std::string_view name;  ///< its path below kernels-src
  std::string_view hash;
  std::string_view includes;  ///< names, with spaces between
  std::string_view text;
};

std::span<const EmbeddedFile> embedded_files();

}  // namespace kiln::jit
