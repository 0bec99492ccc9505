#pragma once

#include <string_view>

namespace kiln::ggml {

/// The words of KILN_GGML_DEBUG.
struct Switches {
  bool fuse = true;
  bool capture = true;
  bool list_steps = false;
  bool twice = false;  ///< each GPU shows as two, to try a split by layers on one

  /// Throws for a word that is not known.
  static Switches parse(std::string_view words);
};

}  // namespace kiln::ggml
