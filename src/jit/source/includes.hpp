#pragma once

#include <string_view>
#include <vector>

namespace kiln::jit {

/// The file that an #include or a __has_include names. `name` lies between the delimiters.
struct Include {
  std::string_view name;
  bool quoted = false;
  bool probe = false;  ///< __has_include
};

/// An #include whose operand must first be expanded, or any #include_next.
struct ComputedInclude {
  std::string_view operand;
  bool next = false;
};

/// All that decides which files a text reads. The views point into that text.
struct IncludeScan {
  std::vector<Include> includes;
  std::vector<ComputedInclude> computed;
  std::vector<std::string_view> definitions;  ///< what follows each #define
  std::vector<std::string_view> conditions;   ///< what follows each #if and #elif
  bool hides_probes = false;                  ///< a __has_include stands in a macro, or has no plain name
};

/// Errs on the side of finding too much: conditions are not evaluated, and block comments may not hide a directive.
/// Lines must end in line feeds alone.
IncludeScan scan_includes(std::string_view text);

inline bool is_word_character(char c) {
  return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

}  // namespace kiln::jit
