// The entry point for a program that links kiln and ggml statically.
#include <map>

#include "ggml/plugin.hpp"
#include "kiln/ggml.h"

// Only their addresses are taken here. A weak one is null if the program lacks it.
#define KILN_DECLARE(name, signature) void ggml_##name();
#define KILN_DECLARE_WEAK(name, signature) [[gnu::weak]] void ggml_##name();
#define KILN_ENTRY(name, signature) {"ggml_" #name, ggml_##name},

extern "C" {
KILN_GGML_FUNCTIONS(KILN_DECLARE, KILN_DECLARE_WEAK)
}

namespace {

kiln::ggml::Plugin* open() {
  const std::map<std::string_view, void (*)()> functions{KILN_GGML_FUNCTIONS(KILN_ENTRY, KILN_ENTRY)};
  return kiln::ggml::Plugin::open([&](const char* name) { return reinterpret_cast<void*>(functions.at(name)); })
      .release();
}

}  // namespace

ggml_backend_reg* kiln_ggml_backend() {
  static kiln::ggml::Plugin* const plugin = open();
  return plugin != nullptr ? reinterpret_cast<ggml_backend_reg*>(plugin->registry()) : nullptr;
}
