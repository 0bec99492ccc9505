// The entry points of libggml-cuda-kiln.so. It is linked to no ggml, and uses the one that has loaded it.
#include <atomic>

#include "ggml/plugin.hpp"
#include "platform/library.hpp"
#include "platform/process.hpp"
#include "platform/system.hpp"

namespace {

using kiln::ggml::Plugin;
using kiln::platform::Library;

/// Bindings load ggml without making its names global, and wheels rename its files. So it is found by who calls.
kiln::ggml::Lookup ggml_of(const void* caller) {
  const Library own = Library::around(caller);
  const bool is_ggml = own.function<void()>("ggml_version") != nullptr;
  const Library with_registry = is_ggml ? own : Library::exporting("ggml_backend_register");
  const Library library = with_registry ? with_registry : Library::exporting("ggml_version");
  return [library](const char* name) { return reinterpret_cast<void*>(library.function<void()>(name)); };
}

Plugin* plugin_for(const void* caller) noexcept {
  kiln::platform::keep_loaded();
  const kiln::ggml::Lookup lookup = ggml_of(caller);
  // It is never destroyed: programs free their models at any point of their exit.
  static Plugin* const instance = Plugin::open(lookup).release();
  return instance != nullptr && instance->serves(lookup) ? instance : nullptr;
}

// ggml asks a file for its score once as it loads it. It has asked before if it chose the file among those of a folder.
std::atomic<int> scores_since_init = 0;

}  // namespace

extern "C" {

KILN_API int ggml_backend_score() {
  ++scores_since_init;
  return plugin_for(KILN_CALLER_ADDRESS()) != nullptr ? 1 : 0;
}

KILN_API void* ggml_backend_init() {
  Plugin* plugin = plugin_for(KILN_CALLER_ADDRESS());
  if (plugin == nullptr) return nullptr;
  if (scores_since_init.exchange(0) > 1) plugin->keep_ggml_cuda();
  return plugin->registry();
}
}
