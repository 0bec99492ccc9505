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
  return !identifier.empty() && (identifier[0] < '0' || identifier[0] > '9') &&
         std::ranges::all_of(identifier, is_word_character) && (identifier == name || name.ends_with(')')) &&
         is_one_line(name);
}

std::string upper(std::string_view name) {
  std::string out(name);
  for (char& c : out) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return out;
}

std::vector<std::string> options_of(const Candidate& candidate, const Inputs& inputs, bool builtin) {
  std::vector<std::string> options;
  bool has_standard = false;
  for (const std::string& given : inputs.options) {
    const std::string_view option = text::trim(given);
    if (option.starts_with("-arch") || option.starts_with("--gpu-architecture")) {
      throw Error(ErrorCode::invalid_argument, cat("the option ", option, " is kiln's to set; name a target instead"));
    }
    has_standard |= option.starts_with("-std") || option.starts_with("--std");
    options.push_back(given);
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

std::vector<std::string> entries_of(const Candidate& candidate) {
  std::vector<std::string> entries;
  for (const std::string_view entry : text::split(candidate.entry, ';')) {
    if (!is_one_line(entry))
      throw Error(ErrorCode::invalid_argument, "an entry is a function's name, on one line; put ';' between several");
    if (std::ranges::count(entries, entry) == 0) entries.emplace_back(entry);
  }
  return entries;
}

cache::Key key_of(const Request& request, const Sources* sources, bool as_typed = false) {
  std::set<std::string> entries;
  for (const std::string& entry : request.entries)
    entries.insert(as_typed || request.builtin ? entry : respelled(entry));
  cache::Hasher hasher;
  const auto add_count = [&](std::size_t number) { hasher.add(std::uint64_t{number}); };
  hasher.add(key_scheme).add(text::join(entries, ";"));
  if (sources != nullptr) sources->hash_main(hasher);
  add_count(request.capability);
  add_count(request.enrolled ? 1 : 0);
  add_count(request.pdl() ? 1 : 0);
  add_count(request.options.size());
  for (const std::string& option : request.options) hasher.add(option);
  if (sources != nullptr) sources->hash_headers(hasher);
  return hasher.finish();
}

}  // namespace

Request Request::unread(const Candidate& candidate, bool builtin, int capability, bool pdl_allowed) {
  Request request;
  request.name = name_of(candidate);
  request.entries = entries_of(candidate);
  request.inputs = std::make_shared<Inputs>(candidate, builtin);
  request.options = options_of(candidate, *request.inputs, builtin);
  request.capability = capability;
  request.shared_bytes = candidate.shared_bytes;
  request.builtin = builtin;
  request.enrolled = candidate.pdl;
  request.pdl_allowed = pdl_allowed;
  return request;
}

Request::Request(const Candidate& candidate, bool is_builtin, int gpu_capability, bool pdl_is_allowed)
    : Request(unread(candidate, is_builtin, gpu_capability, pdl_is_allowed)) {
  read({});
}

void Request::read(const Disk& disk) {
  read_at = std::chrono::system_clock::now();
  sources = std::make_shared<Sources>(inputs, disk);
  key = key_of(*this, sources.get());
}

cache::Key Request::key_without_sources() const { return key_of(*this, nullptr); }

std::optional<cache::Key> Request::key_as_typed() const {
  const bool differs = !builtin && entries.size() == 1 && entries[0] != respelled(entries[0]);
  return differs && sources ? std::optional(key_of(*this, sources.get(), true)) : std::nullopt;
}

bool Request::pdl() const { return enrolled && pdl_allowed && target::has_pdl(capability); }

Request Request::for_capability(int other) const {
  Request changed = *this;
  changed.capability = other;
  changed.key = key_of(changed, sources.get());
  return changed;
}

Request Request::for_entry(const std::string& entry) const {
  Request changed = *this;
  changed.entries = {entry};
  changed.key = key_of(changed, sources.get());
  return changed;
}

std::string respelled(std::string_view entry) {
  if (entry.find_first_of("'\"") != std::string_view::npos) return std::string(entry);
  std::string spelling;
  bool after_blank = false;
  for (const char c : entry) {
    const bool is_blank = c == ' ' || c == '\t';
    if (!is_blank && !spelling.empty()) {
      const bool parts_words = after_blank && is_word_character(c) && is_word_character(spelling.back());
      if (parts_words || spelling.back() == ',') spelling += ' ';
    }
    if (!is_blank) spelling += c;
    after_blank = is_blank;
  }
  return spelling;
}

std::string name_of(const Candidate& candidate) {
  if (!candidate.name.empty()) return candidate.name;
  if (!candidate.entry.empty()) return candidate.entry;
  return candidate.file.empty() ? "kernel" : candidate.file.filename().string();
}

}  // namespace kiln::jit
