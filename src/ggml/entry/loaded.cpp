// The entry points of libggml-cuda-kiln.so. It is linked to no ggml, and uses the one that has loaded it.
#include <dlfcn.h>

#include "ggml/plugin.hpp"

namespace {

void* find_in_ggml(const char* name) {
  if (void* address = dlsym(RTLD_DEFAULT, name)) return address;
  // Bindings load ggml without making its names global.
  for (const char* file : {"libggml-base.so.1", "libggml-base.so.0", "libggml-base.so"}) {
    if (void* library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD)) return dlsym(library, name);
  }
  return nullptr;
}

kiln::ggml::Plugin* plugin() {
  // It is never destroyed: programs free their models at any point of their exit.
  static kiln::ggml::Plugin* const instance = kiln::ggml::Plugin::open(find_in_ggml).release();
  return instance;
}

}  // namespace

extern "C" {

KILN_API int ggml_backend_score() { return plugin() != nullptr ? 1 : 0; }

KILN_API void* ggml_backend_init() { return plugin() != nullptr ? plugin()->registry() : nullptr; }
}
