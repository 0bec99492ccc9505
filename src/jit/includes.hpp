#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace kiln::jit {

/// The file that an #include or a __has_include names. `name` points into the scanned text, between the delimiters.
struct Include {
  std::string_view name;
  bool quoted = false;
};

struct IncludeScan {
  std::vector<Include> includes;
  std::string_view unknown;  ///< the first directive whose file only the preprocessor knows, if any
};

/// Errs on the side of finding too much: conditions are not evaluated, and block comments may not hide a directive.
IncludeScan scan_includes(std::string_view text);

}  // namespace kiln::jit
