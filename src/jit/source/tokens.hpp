#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln::jit {

/// A token of the preprocessor, as far as the name of a file needs it: an operator is one token for each character.
struct Token {
  std::string text;
  bool spaced = false;                 ///< blanks stand before it
  std::vector<std::string> made_by{};  ///< the macros that it came from, which cannot expand it again
};

using Tokens = std::vector<Token>;

/// The first `most` tokens of one directive, without its comments.
Tokens tokenise(std::string_view line, std::size_t most = -1);

/// The tokens' text, with or without the blanks between them.
std::string spell(Tokens::const_iterator first, Tokens::const_iterator last, bool with_blanks);

}  // namespace kiln::jit
