// The entry point for a program that links kiln and ggml statically.
#include <map>

#include "ggml/plugin.hpp"
#include "kiln/ggml.h"

// Only their addresses are taken here. Host knows their types.
#define KILN_GGML_FUNCTIONS(visit)                                                                                \
  visit(ggml_version) visit(ggml_log_internal) visit(ggml_op_desc) visit(ggml_nbytes) visit(ggml_tensor_overhead) \
      visit(ggml_backend_buffer_init) visit(ggml_backend_buffer_free) visit(ggml_backend_cpu_buffer_type)         \
          visit(ggml_backend_buft_alloc_buffer) visit(ggml_backend_buft_get_alignment)                            \
              visit(ggml_backend_buft_get_device)
#define KILN_DECLARE(name) void name();
#define KILN_ENTRY(name) {#name, name},

extern "C" {
KILN_GGML_FUNCTIONS(KILN_DECLARE)
}

namespace {

void* find_in_ggml(const char* name) {
  const std::map<std::string_view, void (*)()> functions{KILN_GGML_FUNCTIONS(KILN_ENTRY)};
  const auto found = functions.find(name);
  return found != functions.end() ? reinterpret_cast<void*>(found->second) : nullptr;
}

}  // namespace

ggml_backend_reg* kiln_ggml_backend() {
  static kiln::ggml::Plugin* const plugin = kiln::ggml::Plugin::open(find_in_ggml).release();
  return plugin != nullptr ? reinterpret_cast<ggml_backend_reg*>(plugin->registry()) : nullptr;
}
