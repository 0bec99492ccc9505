#include "platform/library.hpp"

#include <algorithm>

#include "platform/process.hpp"
#include "platform/text.hpp"
#include "platform/windows/win32.hpp"
// It needs windows.h before it.
#include <psapi.h>

namespace kiln::platform {
namespace {

/// The modules that this one imports from, as far as they are loaded.
std::vector<HMODULE> imported_by(HMODULE module) {
  const auto* base = reinterpret_cast<const char*>(module);
  const auto* headers =
      reinterpret_cast<const IMAGE_NT_HEADERS*>(base + reinterpret_cast<const IMAGE_DOS_HEADER*>(base)->e_lfanew);
  const DWORD table = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
  std::vector<HMODULE> modules;
  for (const auto* entry = reinterpret_cast<const IMAGE_IMPORT_DESCRIPTOR*>(base + table);
       table != 0 && entry->Name != 0; ++entry) {
    if (HMODULE found = GetModuleHandleA(base + entry->Name)) modules.push_back(found);
  }
  return modules;
}

}  // namespace

// A bare name is looked for beside the program and in System32, and never in the working directory. What a library
// with a path depends on may lie beside it.
Library::Library(const std::filesystem::path& file) {
  const bool is_bare = !file.has_parent_path();
  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);  // or a broken library opens a dialog
  handle_ = LoadLibraryExW((is_bare ? file.native() : long_path(file)).c_str(), nullptr,
                           LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (is_bare ? 0 : LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR));
  if (handle_ == nullptr) error_ = text::cat(file, ": ", reason_for(GetLastError()));
  SetThreadErrorMode(mode, nullptr);
}

Library Library::around(const void* address) {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, static_cast<const wchar_t*>(address), &module);
  Library library;
  library.handle_ = module;
  return library;
}

Library Library::exporting(const char* symbol) {
  std::vector<HMODULE> modules(4096);
  DWORD bytes = 0;
  EnumProcessModules(GetCurrentProcess(), modules.data(), static_cast<DWORD>(modules.size() * sizeof(HMODULE)), &bytes);
  modules.resize(std::min(modules.size(), bytes / sizeof(HMODULE)));
  const auto found =
      std::ranges::find_if(modules, [&](HMODULE module) { return GetProcAddress(module, symbol) != nullptr; });
  return found != modules.end() ? around(*found) : Library();
}

// As dlsym does, it goes on among the modules that this one depends on, nearest first.
void* Library::address(const char* symbol) const {
  if (handle_ == nullptr) return nullptr;
  std::vector<HMODULE> modules{static_cast<HMODULE>(handle_)};
  for (std::size_t i = 0; i < modules.size(); ++i) {
    if (const FARPROC found = GetProcAddress(modules[i], symbol)) return reinterpret_cast<void*>(found);
    for (HMODULE further : imported_by(modules[i])) {
      if (std::ranges::count(modules, further) == 0) modules.push_back(further);
    }
  }
  return nullptr;
}

std::vector<std::filesystem::path> loader_folders() { return environment_paths("PATH"); }

}  // namespace kiln::platform
