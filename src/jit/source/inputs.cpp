#include "jit/source/inputs.hpp"

#include <algorithm>
#include <optional>

#include "platform/file.hpp"
#include "platform/text.hpp"

namespace kiln::jit {
namespace {

using text::cat;

/// The value of the option at `options[at]` if it has one of these names. `at` moves past a separate value.
std::optional<std::string> value_of(const std::vector<std::string>& options, std::size_t& at,
                                    std::initializer_list<std::string_view> names) {
  const std::string_view option = text::trim(options[at]);
  for (const std::string_view name : names) {
    if (!option.starts_with(name)) continue;
    std::string_view value = text::trim(option.substr(name.size()));
    if (value.starts_with('=')) value = text::trim(value.substr(1));
    return value.empty() && at + 1 < options.size() ? options[++at] : std::string(value);
  }
  return std::nullopt;
}

/// A kernel is one translation unit, and linking that alone gives what compiling it as a whole program gives.
bool asks_for_relocatable_code(const std::vector<std::string>& options, std::size_t& at) {
  if (const std::string_view option = text::trim(options[at]); option == "-dc" || option == "--device-c") return true;
  std::size_t last = at;
  if (value_of(options, last, {"--relocatable-device-code", "-rdc"}) != "true") return false;
  at = last;
  return true;
}

std::string as_folder(const std::filesystem::path& folder) {
  const std::string text = folder.empty() ? "." : folder.generic_string();
  return text.ends_with('/') ? text : text + '/';
}

}  // namespace

Inputs::Inputs(const Candidate& candidate, bool is_builtin)
    : builtin(is_builtin), source(candidate.source), file(candidate.file.generic_string()), headers(candidate.headers) {
  if (file.empty() == source.empty()) {
    throw Error(ErrorCode::invalid_argument, "a candidate needs either a source or a file, and not both");
  }
  for (const auto& folder : candidate.include_dirs) include_dirs.push_back(as_folder(folder));
  for (const auto& [name, value] : candidate.definitions) definitions.push_back(cat(name, ' ', value));

  const auto& given = candidate.options;
  for (std::size_t at = 0; at < given.size(); ++at) {
    if (const auto folder = value_of(given, at, {"--include-path", "-I"})) {
      include_dirs.push_back(as_folder(platform::path_of(*folder)));
    } else if (const auto first = value_of(given, at, {"--pre-include", "-include"})) {
      pre_includes.push_back(*first);
    } else if (!asks_for_relocatable_code(given, at)) {
      std::size_t ahead = at;
      if (auto definition = value_of(given, ahead, {"--define-macro", "-D"})) {
        const std::size_t equals = definition->find('=');
        definitions.push_back(equals == std::string::npos ? *definition + " 1" : definition->replace(equals, 1, " "));
      }
      may_skip_own_folder |= text::trim(given[at]).ends_with("-no-source-include");
      options.push_back(given[at]);
    }
  }
}

bool uses_pch(const std::vector<std::string>& options) {
  return std::ranges::any_of(options, [](std::string_view option) {
    option = text::trim(option);
    option.remove_prefix(std::min(option.find_first_not_of('-'), option.size()));
    return option == "pch" || option.starts_with("create-pch") || option.starts_with("use-pch");
  });
}

}  // namespace kiln::jit
