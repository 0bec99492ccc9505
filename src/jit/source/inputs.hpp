#pragma once

#include <map>
#include <string>
#include <vector>

#include "kiln/kernel.hpp"

namespace kiln::jit {

/// A candidate's sources, with what its options say of files and macros taken out of them.
struct Inputs {
  /// Throws unless the candidate has either a source or a file.
  Inputs(const Candidate& candidate, bool is_builtin);

  bool builtin;
  std::string source;
  std::string file;
  std::map<std::string, std::string> headers;
  std::vector<std::string> include_dirs;  ///< each ends in a separator
  std::vector<std::string> pre_includes;
  std::vector<std::string> definitions;  ///< each as it would follow #define
  std::vector<std::string> options;      ///< the candidate's, without those that name folders or files, or link
  bool may_skip_own_folder = false;      ///< an option tells NVRTC not to look beside a file
};

/// Whether these options make or use a precompiled header.
bool uses_pch(const std::vector<std::string>& options);

}  // namespace kiln::jit
