#include "jit/source/macros.hpp"

#include <algorithm>
#include <array>

#include "jit/source/tokens.hpp"

namespace kiln::jit {
namespace {

/// Thrown where the possibilities cannot be listed.
struct Unknowable {};

/// Whether the compiler may have defined it. A test compares this with the macros of each NVRTC.
bool is_the_compilers(std::string_view name) {
  if (name.starts_with("__has_include")) return false;  // an operator, whose operand is followed
  constexpr std::array prefixes{"__", "CUDA", "CU_", "NV_", "KILN_"};
  constexpr std::array<std::string_view, 6> others{"NULL",          "STD",     "NOMINMAX", "RESOURCE_ABI_BYTES",
                                                   "THROWBADALLOC", "warpSize"};
  const auto has_capital_after = [&](std::string_view prefix) {
    return name.starts_with(prefix) && name.size() > prefix.size() && name[prefix.size()] >= 'A' &&
           name[prefix.size()] <= 'Z';
  };
  return std::ranges::any_of(prefixes, [&](const char* prefix) { return name.starts_with(prefix); }) ||
         has_capital_after("_") || has_capital_after("cuda") || std::ranges::count(others, name) > 0;
}

struct Definition {
  explicit Definition(std::string_view text) : body(tokenise(text)) {
    auto at = body.begin() + 1;
    takes_arguments = at != body.end() && at->text == "(" && !at->spaced;
    for (; takes_arguments && at != body.end() && at[-1].text != ")"; ++at) {
      if (at->text == "...") variadic = true;
      if (at->text == "..." && !is_word_character(at[-1].text[0])) parameters.emplace_back("__VA_ARGS__");
      if (is_word_character(at->text[0])) parameters.push_back(at->text);
    }
    body.erase(body.begin(), at);
  }

  Tokens body;
  std::vector<std::string> parameters;
  bool takes_arguments = false;
  bool variadic = false;
};

/// The arguments in the parentheses at `tokens[at]`, of which the last takes all that exceeds `most`. `at` moves past
/// them.
std::optional<std::vector<Tokens>> take_arguments(const Tokens& tokens, std::size_t& at, std::size_t most) {
  if (at == tokens.size() || tokens[at].text != "(") return std::nullopt;
  std::vector<Tokens> arguments(1);
  for (int depth = 1; ++at < tokens.size();) {
    const std::string& text = tokens[at].text;
    depth += text == "(" ? 1 : text == ")" ? -1 : 0;
    if (depth == 0) {
      ++at;
      return arguments;
    }
    if (text == "," && depth == 1 && arguments.size() < most) {
      arguments.emplace_back();
    } else {
      arguments.back().push_back(tokens[at]);
    }
  }
  return std::nullopt;
}

/// Whether blanks count between < and > is the compiler's choice, so both names are wanted.
void add_name(const Tokens& operand, Wanted wanted, std::set<Wanted>& names) {
  if (operand.empty()) return;
  const std::string& first = operand.front().text;
  if (first.size() > 2 && first.starts_with('"')) {
    wanted.name = first.substr(1, first.size() - 2);
    wanted.quoted = true;
    names.insert(wanted);
  } else if (const auto end = std::ranges::find(operand, ">", &Token::text); first == "<" && end != operand.end()) {
    for (const bool with_blanks : {false, true}) {
      wanted.name = spell(operand.begin() + 1, end, with_blanks);
      names.insert(wanted);
    }
  }
}

}  // namespace

/// The expansions of one directive.
class Macros::Expansion {
 public:
  explicit Expansion(const Macros& macros) : macros_(macros) {}

  /// Every sequence that `tokens` may become. With `only_probing`, other macros stay as they are.
  std::vector<Tokens> expand(const Tokens& tokens, bool only_probing = false) {
    if (++depth_ > deepest) throw Unknowable{};
    std::vector<Tokens> results;
    std::vector<State> pending{{tokens, 0}};
    while (!pending.empty()) {
      State state = std::move(pending.back());
      pending.pop_back();
      for (; state.at < state.tokens.size(); ++state.at) {
        if (!only_probing || macros_.probing_.contains(state.tokens[state.at].text)) add_replacements(state, pending);
      }
      results.push_back(std::move(state.tokens));
    }
    --depth_;
    return results;
  }

 private:
  static constexpr int deepest = 32;

  struct State {
    Tokens tokens;
    std::size_t at;  ///< those before it are final
  };

  void spend(const Tokens& tokens) {
    for (const Token& token : tokens)
      budget_ -= static_cast<std::ptrdiff_t>(1 + token.made_by.size() + token.text.size() / 32);
    if (--budget_ < 0) throw Unknowable{};
  }

  void add_replacements(const State& state, std::vector<State>& pending) {
    const Token& name = state.tokens[state.at];
    const auto found = macros_.definitions_.find(name.text);
    if (found == macros_.definitions_.end()) {
      if (is_the_compilers(name.text)) throw Unknowable{};
      return;
    }
    if (std::ranges::count(name.made_by, name.text) > 0) return;
    for (const std::string_view text : found->second) {
      const Definition definition(text);
      spend(definition.body);
      std::size_t end = state.at + 1;
      const std::size_t most = definition.variadic ? definition.parameters.size() : -1;
      auto arguments = definition.takes_arguments ? take_arguments(state.tokens, end, most) : std::vector<Tokens>();
      if (!arguments) continue;
      arguments->resize(definition.parameters.size());
      for (Tokens& body : substitute(definition, *arguments)) {
        for (Token& token : body) token.made_by.insert(token.made_by.end(), name.made_by.begin(), name.made_by.end());
        for (Token& token : body) token.made_by.push_back(name.text);
        if (!body.empty()) body.front().spaced = name.spaced;
        body.insert(body.begin(), state.tokens.begin(), state.tokens.begin() + static_cast<std::ptrdiff_t>(state.at));
        body.insert(body.end(), state.tokens.begin() + static_cast<std::ptrdiff_t>(end), state.tokens.end());
        spend(body);
        pending.push_back({std::move(body), state.at});
      }
    }
  }

  /// The body with its parameters replaced, in every way that the arguments may expand.
  std::vector<Tokens> substitute(const Definition& definition, const std::vector<Tokens>& arguments) {
    const Tokens& body = definition.body;
    const auto argument_at = [&](std::size_t i) -> const Tokens* {
      const auto& names = definition.parameters;
      const auto found = i < body.size() ? std::ranges::find(names, body[i].text) : names.end();
      return found != names.end() ? &arguments[found - names.begin()] : nullptr;
    };
    std::vector<Tokens> results(1);
    bool left_is_empty = true;
    for (std::size_t i = 0; i < body.size(); ++i) {
      if (body[i].text == "##") continue;
      const bool pasted_left = i > 0 && body[i - 1].text == "##";
      const bool pasted_right = i + 1 < body.size() && body[i + 1].text == "##";
      const bool spaced = body[i].spaced;
      std::vector<Tokens> pieces{{body[i]}};
      if (const Tokens* quoted = body[i].text == "#" ? argument_at(i + 1) : nullptr) {
        pieces = {{{'"' + spell(quoted->begin(), quoted->end(), true) + '"'}}};
        ++i;
      } else if (const Tokens* argument = argument_at(i)) {
        pieces = pasted_left || pasted_right ? std::vector<Tokens>(1, *argument) : expand(*argument);
      }
      results = joined(results, pieces, pasted_left && !left_is_empty, spaced && !pasted_left);
      left_is_empty = pieces.front().empty() && (left_is_empty || !pasted_left);
    }
    return results;
  }

  /// Each of `starts`, followed by each of `pieces`.
  std::vector<Tokens> joined(const std::vector<Tokens>& starts, const std::vector<Tokens>& pieces, bool pasted,
                             bool spaced) {
    std::vector<Tokens> results;
    for (const Tokens& start : starts) {
      for (const Tokens& piece : pieces) {
        Tokens& result = results.emplace_back(start);
        auto rest = piece.begin();
        if (pasted && rest != piece.end()) result.back() = {result.back().text + (rest++)->text, result.back().spaced};
        result.insert(result.end(), rest, piece.end());
        if (!pasted && !piece.empty()) result[start.size()].spaced = spaced;
        spend(result);
      }
    }
    return results;
  }

  const Macros& macros_;
  std::ptrdiff_t budget_ = 200'000;  ///< of tokens made
  int depth_ = 0;
};

void Macros::define(std::string_view definition) {
  const Tokens name = tokenise(definition, 1);
  if (name.empty()) return;
  constexpr std::size_t most_compared = 64;
  std::vector<std::string_view>& known = definitions_[name[0].text];
  if (known.size() > most_compared || std::ranges::count(known, definition) == 0) known.push_back(definition);
  probing_.clear();
}

std::optional<std::set<Wanted>> Macros::included_by(const ComputedInclude& include) const try {
  const Tokens operand = tokenise(include.operand);
  const bool is_plain = !operand.empty() && !is_word_character(operand[0].text[0]);
  std::set<Wanted> names;
  for (const Tokens& result : is_plain ? std::vector<Tokens>(1, operand) : Expansion(*this).expand(operand))
    add_name(result, {.name = {}, .next = include.next}, names);
  return names;
} catch (const Unknowable&) {
  return std::nullopt;
}

bool Macros::mentions_probe(std::string_view line) const {
  while (!line.empty()) {
    const auto length = static_cast<std::size_t>(std::ranges::find_if_not(line, is_word_character) - line.begin());
    if (length > 0 && probing_.contains(line.substr(0, length))) return true;
    line.remove_prefix(std::min(length + 1, line.size()));
  }
  return false;
}

void Macros::find_probing_macros() {
  constexpr int longest_chain = 16;
  probing_ = {"__has_include", "__has_include_next"};
  const auto leads_to_probe = [&](std::string_view definition) { return mentions_probe(definition); };
  for (int links = 0; links < longest_chain; ++links) {
    const std::size_t before = probing_.size();
    for (const auto& [name, definitions] : definitions_) {
      if (std::ranges::any_of(definitions, leads_to_probe)) probing_.insert(name);
    }
    if (probing_.size() == before) return;
  }
  throw Unknowable{};
}

std::optional<std::set<Wanted>> Macros::probed_by(std::string_view condition) try {
  if (probing_.empty()) find_probing_macros();
  std::set<Wanted> names;
  if (!mentions_probe(condition)) return names;
  Expansion expansion(*this);
  const Tokens tokens = tokenise(condition);
  for (std::size_t first = 0; first < tokens.size(); ++first) {  // one use at a time, or their possibilities multiply
    if (!probing_.contains(tokens[first].text)) continue;
    std::size_t end = first + 1;
    take_arguments(tokens, end, 1);
    const Tokens use(&tokens[first], tokens.data() + end);
    for (const Tokens& result : expansion.expand(use, true)) {
      for (std::size_t at = 0; at < result.size();) {
        const bool is_written_out = result[at].made_by.empty();
        const std::string& word = result[at++].text;
        const auto operand = word.starts_with("__has_include") ? take_arguments(result, at, 1) : std::nullopt;
        if (!operand) continue;
        const Tokens& given = operand->front();
        const bool is_plain = is_written_out && !given.empty() && given[0].text == "<";
        for (const Tokens& name : is_plain ? std::vector<Tokens>(1, given) : expansion.expand(given))
          add_name(name, {.name = {}, .probe = true, .next = word.ends_with("_next")}, names);
      }
    }
    first = end - 1;
  }
  return names;
} catch (const Unknowable&) {
  return std::nullopt;
}

}  // namespace kiln::jit
