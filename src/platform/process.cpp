#include "platform/process.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>

#include "platform/text.hpp"

namespace kiln::platform {
namespace {

std::optional<std::filesystem::path> real_path(const char* path) {
  std::error_code error;
  auto real = std::filesystem::canonical(path, error);
  if (error) return std::nullopt;
  return real;
}

}  // namespace

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  const std::string_view trimmed = text::trim(value != nullptr ? value : "");
  if (trimmed.empty()) return std::nullopt;
  return std::string(trimmed);
}

std::vector<std::filesystem::path> environment_paths(const char* name) {
  const std::string list = environment(name).value_or("");
  const auto items = text::split(list, ':');
  return {items.begin(), items.end()};
}

std::filesystem::path anchored(std::filesystem::path path) {
  if (const auto home = environment("HOME"); home && path.native().starts_with("~/"))
    path = *home + path.native().substr(1);
  std::error_code error;
  std::filesystem::path absolute = std::filesystem::absolute(path, error);
  return error ? path : absolute;
}

std::optional<std::filesystem::path> user_cache_folder() {
  // The XDG specification has relative paths ignored.
  if (const auto folder = environment("XDG_CACHE_HOME"); folder && folder->starts_with('/')) return *folder;
  if (const auto home = environment("HOME")) return std::filesystem::path(*home) / ".cache";
  return std::nullopt;
}

std::optional<std::filesystem::path> program_path() { return real_path("/proc/self/exe"); }

std::optional<std::filesystem::path> library_path() {
  Dl_info symbol{};
  void* found = nullptr;
  if (::dladdr1(reinterpret_cast<void*>(&real_path), &symbol, &found, RTLD_DL_LINKMAP) == 0) return std::nullopt;
  const char* name = static_cast<const link_map*>(found)->l_name;
  return *name == '\0' ? program_path() : real_path(name);
}

}  // namespace kiln::platform
