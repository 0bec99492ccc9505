#include "jit/source/tokens.hpp"

#include <algorithm>
#include <utility>

#include "jit/source/includes.hpp"

namespace kiln::jit {
namespace {

constexpr auto none = std::string_view::npos;

std::string without_splices(std::string_view line) {
  std::string joined;
  for (auto at = line.find("\\\n"); at != none; at = line.find("\\\n")) {
    joined += line.substr(0, at);
    line.remove_prefix(at + 2);
  }
  return joined += line;
}

std::size_t length_of_token(std::string_view rest) {
  if (is_word_character(rest[0])) return std::ranges::find_if_not(rest, is_word_character) - rest.begin();
  if (rest.starts_with("##")) return 2;
  if (rest.starts_with("...")) return 3;
  if (rest[0] != '"') return 1;
  std::size_t end = 1;
  while (end < rest.size() && rest[end] != '"') end += rest[end] == '\\' ? 2 : 1;
  return std::min(end + 1, rest.size());
}

}  // namespace

Tokens tokenise(std::string_view line, std::size_t most) {
  const std::string joined = without_splices(line);
  Tokens tokens;
  bool spaced = false;
  for (std::string_view rest = joined; !rest.empty() && !rest.starts_with("//") && tokens.size() < most;) {
    if (rest.starts_with("/*")) {
      rest.remove_prefix(std::min(rest.find("*/", 2), rest.size() - 2) + 2);
      spaced = true;
    } else if (std::string_view(" \t\f\v\n").find(rest[0]) != none) {
      rest.remove_prefix(1);
      spaced = true;
    } else {
      const std::size_t length = length_of_token(rest);
      tokens.push_back({std::string(rest.substr(0, length)), std::exchange(spaced, false)});
      rest.remove_prefix(length);
    }
  }
  return tokens;
}

std::string spell(Tokens::const_iterator first, Tokens::const_iterator last, bool with_blanks) {
  std::string text;
  for (auto token = first; token != last; ++token) {
    if (with_blanks && token != first && token->spaced) text += ' ';
    text += token->text;
  }
  return text;
}

}  // namespace kiln::jit
