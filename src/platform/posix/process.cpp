#include "platform/process.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>

#include "platform/file.hpp"

namespace kiln::platform {

std::string raw_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<std::string> start_program(int count, const char* const* words) { return {words, words + count}; }

std::string& thread_text() {
  thread_local std::string text;
  return text;
}

void keep_loaded() {}  // the linker's -z nodelete does it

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
  if (::dladdr1(reinterpret_cast<void*>(&program_path), &symbol, &found, RTLD_DL_LINKMAP) == 0) return std::nullopt;
  const char* name = static_cast<const link_map*>(found)->l_name;
  return *name == '\0' ? program_path() : real_path(name);
}

}  // namespace kiln::platform
