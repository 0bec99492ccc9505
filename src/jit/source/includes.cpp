#include "jit/source/includes.hpp"

#include <algorithm>
#include <optional>

namespace kiln::jit {
namespace {

constexpr std::size_t longest_name = 4096;
constexpr auto none = std::string_view::npos;
constexpr std::string_view splice = "\\\n";

/// The next `#`, `%:` or `??`. A library's headers are tens of megabytes, so the inner loop is one that vectorises.
std::size_t next_mark(std::string_view text, std::size_t at) {
  constexpr std::size_t block = 64;
  const auto is_mark = [](char c, char after) -> unsigned char {
    return static_cast<int>(c == '#') | (static_cast<int>(c == '%') & static_cast<int>(after == ':')) |
           (static_cast<int>(c == '?') & static_cast<int>(after == '?'));
  };
  for (; at + block < text.size(); at += block) {
    const char* bytes = text.data() + at;
    unsigned char any = 0;
    for (std::size_t i = 0; i < block; ++i) any |= is_mark(bytes[i], bytes[i + 1]);
    if (any != 0) break;
  }
  for (; at + 1 < text.size(); ++at) {
    if (is_mark(text[at], text[at + 1]) != 0) return at;
  }
  return none;
}

/// Whether a directive may begin after `before`: at the start of a line, or after a comment.
bool may_begin_directive(std::string_view before) {
  before = before.substr(0, before.find_last_not_of(" \t\f\v") + 1);
  return before.empty() || before.ends_with('\n') || before.ends_with("*/");
}

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  IncludeScan scan() {
    for (std::size_t mark = next_mark(text_, 0); mark != none; mark = next_mark(text_, std::max(mark + 1, named_))) {
      at_ = mark;
      if (may_begin_directive(text_.substr(0, mark)) && (take("#") || take("%:") || take("?\?="))) read_directive();
    }
    return std::move(scan_);
  }

 private:
  [[nodiscard]] bool sees(std::string_view word) const { return text_.substr(at_).starts_with(word); }

  /// Lines may be joined anywhere in the word.
  bool take(std::string_view word) {
    const std::size_t start = at_;
    for (const char c : word) {
      while (sees(splice)) at_ += splice.size();
      if (at_ == text_.size() || text_[at_] != c) {
        at_ = start;
        return false;
      }
      ++at_;
    }
    return true;
  }

  bool take_comment() {
    if (!sees("/*")) return false;
    if (comment_end_ < at_ + 2) comment_end_ = text_.find("*/", at_ + 2);
    if (comment_end_ != none) at_ = comment_end_ + 2;
    return comment_end_ != none;
  }

  void skip_blanks() {
    while (take(" ") || take("\t") || take("\f") || take("\v") || take_comment()) continue;
    while (sees(splice)) at_ += splice.size();
  }

  /// Up to the line feed that ends the directive.
  std::string_view take_rest() {
    const std::size_t start = at_;
    char quote = '\0';  // a line comment counts as a quotation that never closes
    while (at_ < text_.size() && text_[at_] != '\n') {
      const char c = text_[at_];
      if (c == '/' && quote == '\0') {
        if (take_comment()) continue;
        if (sees("//")) quote = '\n';
      } else if (c == '"' && quote != '\n') {
        quote = quote == '\0' ? c : '\0';
      }
      at_ += c == '\\' && at_ + 1 < text_.size() ? 2 : 1;
    }
    read_ = at_;
    return text_.substr(start, at_ - start);
  }

  bool take_name(bool probe) {
    skip_blanks();
    const std::string_view rest = text_.substr(at_, longest_name);
    const bool quoted = rest.starts_with('"');
    const std::size_t end = quoted || rest.starts_with('<') ? rest.find_first_of(quoted ? "\"\n" : ">\n", 1) : none;
    if (end == none || rest[end] == '\n') return false;
    scan_.includes.push_back({rest.substr(1, end - 1), quoted, probe});
    named_ = at_ + end;
    return true;
  }

  /// Returns whether the line has a __has_include.
  bool read_probes(std::string_view line) {
    constexpr std::string_view keyword = "__has_include";
    const auto start = static_cast<std::size_t>(line.data() - text_.data());
    std::size_t found = line.find(keyword);
    const bool any = found != none;
    for (; found != none; found = line.find(keyword, found + 1)) {
      at_ = start + found + keyword.size();
      if (at_ <= named_) continue;
      const bool next = take("_next");
      skip_blanks();
      if (take("(") && (next || !take_name(true))) scan_.hides_probes = true;
    }
    return any;
  }

  void read_directive() {
    const bool is_inside_another = at_ <= read_;
    skip_blanks();
    if (take("include")) {
      const bool next = take("_next");
      if ((next || !take_name(false)) && !is_inside_another) scan_.computed.push_back({take_rest(), next});
    } else if (is_inside_another) {
      return;
    } else if (take("define")) {
      scan_.hides_probes |= read_probes(scan_.definitions.emplace_back(take_rest()));
    } else if (take("if") || take("elif")) {
      read_probes(scan_.conditions.emplace_back(take_rest()));
    }
  }

  std::string_view text_;
  IncludeScan scan_;
  std::size_t at_ = 0;
  std::size_t named_ = 0;        ///< the end of the last name
  std::size_t read_ = 0;         ///< the end of the last whole directive
  std::size_t comment_end_ = 0;  ///< the last "*/" that was looked for
};

}  // namespace

IncludeScan scan_includes(std::string_view text) { return Scanner(text).scan(); }

}  // namespace kiln::jit
