#include "jit/includes.hpp"

#include <algorithm>

namespace kiln::jit {
namespace {

constexpr std::size_t longest_name = 4096;

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// Spaces, joined lines and short comments.
void skip_blanks(std::string_view& text) {
  while (true) {
    if (take(text, " ") || take(text, "\t") || take(text, "\\\n")) continue;
    const auto end = text.starts_with("/*") ? text.substr(0, 256).find("*/", 2) : std::string_view::npos;
    if (end == std::string_view::npos) return;
    text.remove_prefix(end + 2);
  }
}

/// Whether a directive may begin after `before`: at the start of a line, or after a comment.
bool may_begin_directive(std::string_view before) {
  before = before.substr(0, before.find_last_not_of(" \t") + 1);
  return before.empty() || before.ends_with('\n') || before.ends_with("*/");
}

/// `rest` follows the keyword that `directive` begins with.
void read_operand(std::string_view directive, std::string_view rest, IncludeScan& scan) {
  skip_blanks(rest);
  const bool quoted = rest.starts_with('"');
  if (quoted || rest.starts_with('<')) {
    const auto end = rest.substr(0, longest_name).find_first_of(quoted ? "\"\n" : ">\n", 1);
    if (end != std::string_view::npos && rest[end] != '\n')
      return scan.includes.push_back({rest.substr(1, end - 1), quoted});
  }
  if (scan.unknown.empty()) scan.unknown = directive.substr(0, directive.find('\n'));
}

}  // namespace

IncludeScan scan_includes(std::string_view text) {
  IncludeScan scan;
  for (auto at = text.find_first_of("#_"); at != std::string_view::npos; at = text.find_first_of("#_", at + 1)) {
    std::string_view rest = text.substr(at);
    const std::size_t found = scan.includes.size();
    if (take(rest, "__has_include")) {
      skip_blanks(rest);
      if (take(rest, "(")) read_operand(text.substr(at), rest, scan);
    } else if (take(rest, "#") && may_begin_directive(text.substr(0, at))) {
      skip_blanks(rest);
      if (take(rest, "include")) read_operand(text.substr(at), rest, scan);
    }
    if (scan.includes.size() > found) at = scan.includes.back().name.end() - text.begin();
  }
  return scan;
}

}  // namespace kiln::jit
