#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "jit/embedded.hpp"
#include "kiln/kernel.hpp"

namespace kiln::jit {

struct SourceFile {
  std::string alias;  ///< what the others include it as
  std::string shown;  ///< what messages call it
  std::string text;
};

/// All the text that a candidate reaches. Its files are numbered in the order in which they are met, and their
/// #include lines are rewritten to those numbers. So the text holds no path, and the compiler reads from memory
/// exactly what was hashed.
struct Sources {
  SourceFile main{};
  std::vector<SourceFile> headers{};
  std::vector<const EmbeddedFile*> embedded{};
  bool uses_toolkit = false;  ///< it includes something that only the compiler's own headers can supply

  /// If this is set, an include cannot be known and nothing is rewritten: the compiler searches `include_dirs`.
  std::string unknown{};
  std::vector<std::filesystem::path> include_dirs{};

  std::vector<std::string> options{};  ///< the candidate's, without those that name folders or files
};

/// A built-in may include all of kernels-src, a user's kernel only kiln/*.
Sources gather_sources(const Candidate& candidate, bool builtin);

}  // namespace kiln::jit
