// A program that links kiln's backend in. Prints the name of its first device.
#include <cstdio>

#include "kiln/ggml.h"

extern "C" {
void* ggml_backend_reg_dev_get(ggml_backend_reg* registry, std::size_t index);
const char* ggml_backend_dev_name(void* device);
}

int main() {
  ggml_backend_reg* registry = kiln_ggml_backend();
  std::puts(registry != nullptr ? ggml_backend_dev_name(ggml_backend_reg_dev_get(registry, 0)) : "none");
}
