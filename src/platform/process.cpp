// The part of process.hpp that is the same on every system.
#include "platform/process.hpp"

#include "platform/file.hpp"
#include "platform/text.hpp"

namespace kiln::platform {

std::optional<std::string> environment(const char* name) {
  const std::string value = raw_environment(name);
  std::string_view trimmed = text::trim(value);
  // Windows' `set NAME="a b"` keeps the quotes.
  if (is_windows && trimmed.size() > 1 && trimmed.starts_with('"') && trimmed.find('"', 1) == trimmed.size() - 1)
    trimmed = trimmed.substr(1, trimmed.size() - 2);
  if (trimmed.empty()) return std::nullopt;
  return std::string(trimmed);
}

std::optional<Path> environment_path(const char* name) {
  const auto value = environment(name);
  return value ? std::optional(path_of(*value)) : std::nullopt;
}

std::vector<std::filesystem::path> environment_paths(const char* name) {
  const std::string list = environment(name).value_or("");
  const auto items = text::split(list, is_windows ? ';' : ':');
  return paths_of(items);
}

std::optional<std::filesystem::path> home_folder() { return environment_path(is_windows ? "USERPROFILE" : "HOME"); }

std::filesystem::path anchored(std::filesystem::path path) {
  if (const auto home = home_folder(); home && path.generic_string().starts_with("~/"))
    path = path_of(text::cat(*home, path.string().substr(1)));
  std::error_code error;
  std::filesystem::path absolute = std::filesystem::absolute(path, error);
  return error ? path : absolute;
}

}  // namespace kiln::platform
