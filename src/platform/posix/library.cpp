#include "platform/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstddef>

#include "kiln/error.hpp"
#include "platform/file.hpp"
#include "platform/text.hpp"

namespace kiln::platform {
namespace {

/// LD_LIBRARY_PATH, the program's run path and the system's folders.
void add_search_path(std::vector<Path>& folders) {
  void* program = dlopen(nullptr, RTLD_LAZY);
  Dl_serinfo size{};
  if (program == nullptr || dlinfo(program, RTLD_DI_SERINFOSIZE, &size) != 0) return;
  std::vector<Dl_serinfo> storage(size.dls_size / sizeof(Dl_serinfo) + 1, size);
  if (dlinfo(program, RTLD_DI_SERINFO, storage.data()) != 0) return;
  const Dl_serpath* entries = storage.front().dls_serpath;
  for (unsigned i = 0; i < size.dls_cnt; ++i) folders.emplace_back(entries[i].dls_name);
}

/// The folders that ldconfig indexes, which dlinfo leaves out.
void add_configured(std::vector<Path>& folders) {
  const Path configuration = "/etc/ld.so.conf.d";
  std::vector<std::string> names = list_folder(configuration);
  std::sort(names.begin(), names.end());
  names.emplace_back("../ld.so.conf");
  for (const std::string& name : names) {
    const std::string lines = read_file_if_present(configuration / name, 1 << 20).value_or("");
    for (const std::string_view line : text::split(lines, '\n')) {
      if (line.starts_with('/')) folders.emplace_back(text::trim(line.substr(0, line.find('#'))));
    }
  }
}

}  // namespace

Library::Library(const std::filesystem::path& file) : handle_(dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (handle_ == nullptr) error_ = dlerror();
}

Library Library::loaded(const char* file) {
  Library library;
  library.handle_ = dlopen(*file != '\0' ? file : nullptr, RTLD_LAZY | RTLD_NOLOAD);
  return library;
}

Library Library::around(const void* address) {
  Dl_info symbol{};
  void* module = nullptr;
  if (dladdr1(address, &symbol, &module, RTLD_DL_LINKMAP) == 0) return {};
  return loaded(static_cast<const link_map*>(module)->l_name);
}

Library Library::exporting(const char* symbol) {
  // The loader holds a lock during the walk, so the modules are opened after it.
  std::vector<std::string> files;
  const auto add = [](dl_phdr_info* module, std::size_t /*size*/, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(module->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &files);
  for (const std::string& file : files) {
    Library library = loaded(file.c_str());
    if (library.address(symbol) != nullptr) return library;
    if (library) dlclose(library.handle_);
  }
  return {};
}

void* Library::address(const char* symbol) const { return handle_ != nullptr ? dlsym(handle_, symbol) : nullptr; }

std::vector<std::filesystem::path> loader_folders() {
  std::vector<Path> folders;
  add_search_path(folders);
  try {
    add_configured(folders);
  } catch (const Error&) {
    // Ignored: a sandbox may hide /etc. The other folders still count.
  }
  return folders;
}

}  // namespace kiln::platform
