#include "platform/process.hpp"

#include <clocale>

#include "platform/exit.hpp"
#include "platform/windows/win32.hpp"
// It needs windows.h before it.
#include <shellapi.h>

namespace kiln::platform {
namespace {

// kiln's text is UTF-8. MinGW's paths give it so, and Microsoft's once the C runtime has that locale. A runtime that is
// shared with the host is not kiln's to change.
#if defined(_MSC_VER) && !defined(_DLL)
const char* const utf8_locale = std::setlocale(LC_CTYPE, ".UTF-8");
#endif

HMODULE own_module(DWORD how) {
  HMODULE module = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | how, reinterpret_cast<const wchar_t*>(&own_module),
                     &module);
  return module;
}

std::optional<Path> file_of(HMODULE module) {
  const std::wstring name = text_from([&](wchar_t* out, DWORD size) { return GetModuleFileNameW(module, out, size); });
  return name.empty() ? std::nullopt : real_path(name);
}

}  // namespace

// Not the C runtime's copy: a host with another runtime, such as Python, sets its variables in the process's own.
std::string raw_environment(const char* name) {
  const Path wide(name);
  return Path(text_from([&](wchar_t* out, DWORD size) { return GetEnvironmentVariableW(wide.c_str(), out, size); }))
      .string();
}

std::optional<Path> user_cache_folder() { return environment_path("LOCALAPPDATA"); }

std::optional<Path> program_path() { return file_of(nullptr); }

std::optional<Path> library_path() { return file_of(own_module(GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT)); }

// MinGW frees a thread_local object before it runs its destructor.
std::string& thread_text() {
  static const DWORD slot = (keep_loaded(), FlsAlloc([](void* text) { delete static_cast<std::string*>(text); }));
  if (FlsGetValue(slot) == nullptr) FlsSetValue(slot, new std::string);
  return *static_cast<std::string*>(FlsGetValue(slot));
}

void keep_loaded() { own_module(GET_MODULE_HANDLE_EX_FLAG_PIN); }

std::vector<std::string> start_program(int /*count*/, const char* const* /*words*/) {
  static const UINT code_page = GetConsoleOutputCP();
  if (SetConsoleOutputCP(CP_UTF8) != 0) std::atexit([] { SetConsoleOutputCP(code_page); });
  int count = 0;
  wchar_t** words = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> arguments(count);
  for (int i = 0; i < count; ++i) arguments[i] = Path(words[i]).string();
  LocalFree(words);
  return arguments;
}

// Windows ends every other thread before it runs a library's destructors, so none can die under a compile.
void before_exit(const std::weak_ptr<const ExitAction>& /*action*/) {}

}  // namespace kiln::platform
