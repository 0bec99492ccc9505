#include "jit/request.hpp"

#include <algorithm>
#include <set>

#include "platform/text.hpp"
#include "target/features.hpp"

namespace kiln::jit {
namespace {

using text::cat;

/// Changes whenever the same request would be compiled or checked differently.
constexpr std::string_view key_scheme = "kiln kernel 1";

bool is_one_line(std::string_view text) {
  return text.find_first_of(std::string_view("\n\r\0", 3)) == std::string_view::npos;
}

/// NAME, or NAME(parameters).
bool is_macro_name(std::string_view name) {
  const std::string_view identifier = name.substr(0, name.find('('));
  const auto is_word = [](char c) {
    return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
  };
  return !identifier.empty() && (identifier[0] < '0' || identifier[0] > '9') &&
         std::ranges::all_of(identifier, is_word) && (identifier == name || name.ends_with(')')) && is_one_line(name);
}

std::string upper(std::string_view name) {
  std::string out(name);
  for (char& c : out) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return out;
}

std::vector<std::string> options_of(const Candidate& candidate, const Sources& sources, bool builtin) {
  std::vector<std::string> options;
  bool has_standard = false;
  for (const std::string& option : sources.options) {
    if (option.starts_with("-arch") || option.starts_with("--gpu-architecture")) {
      throw Error(ErrorCode::invalid_argument, cat("the option ", option, " is kiln's to set; name a target instead"));
    }
    has_standard |= option.starts_with("-std") || option.starts_with("--std");
    options.push_back(option);
  }
  if (!has_standard) options.emplace_back("-std=c++17");
  if (builtin) options.emplace_back("-default-device");

  for (const auto& [name, value] : candidate.definitions) {
    if (!is_macro_name(name) || !is_one_line(value)) {
      throw Error(ErrorCode::invalid_argument,
                  cat("cannot define '", name, "': a definition is an identifier with a value on one line"));
    }
    options.push_back(cat("-D", name, "=", value));
  }
  for (const Feature need : std::set(candidate.needs.begin(), candidate.needs.end())) {
    options.push_back(cat("-DKILN_HAS_", upper(name(need)), "=1"));
  }
  options.push_back(cat("-DKILN_SHARED_BYTES=", candidate.shared_bytes));
  return options;
}

cache::Key key_of(const Request& request) {
  cache::Hasher hasher;
  const auto add_count = [&](std::size_t number) { hasher.add(std::uint64_t{number}); };
  hasher.add(key_scheme).add(request.entry).add(request.sources.main.text);
  add_count(request.capability);
  add_count(request.enrolled ? 1 : 0);
  add_count(request.pdl ? 1 : 0);
  add_count(request.options.size());
  for (const std::string& option : request.options) hasher.add(option);
  add_count(request.sources.headers.size());
  for (const SourceFile& header : request.sources.headers) hasher.add(header.text);
  for (const EmbeddedFile* file : request.sources.embedded) hasher.add(file->name).add(file->hash);
  return hasher.finish();
}

}  // namespace

Request::Request(const Candidate& candidate, bool is_builtin, int gpu_capability, bool allow_pdl)
    : name(name_of(candidate)),
      entry(text::trim(candidate.entry)),
      sources(gather_sources(candidate, is_builtin)),
      options(options_of(candidate, sources, is_builtin)),
      capability(gpu_capability),
      shared_bytes(candidate.shared_bytes),
      builtin(is_builtin),
      enrolled(candidate.pdl),
      pdl(candidate.pdl && allow_pdl && target::has_pdl(gpu_capability)),
      key(key_of(*this)) {
  if (!is_one_line(entry)) throw Error(ErrorCode::invalid_argument, "an entry is a function's name, on one line");
}

std::string name_of(const Candidate& candidate) {
  if (!candidate.name.empty()) return candidate.name;
  if (!candidate.entry.empty()) return candidate.entry;
  return candidate.file.empty() ? "kernel" : candidate.file.filename().native();
}

}  // namespace kiln::jit
