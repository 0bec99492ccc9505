// NVIDIA's rules for loading code. They are read from the image itself, and share nothing with src/target.
#pragma once

#include <cuda.h>

#include <map>
#include <string>

namespace kiln::fake {

struct Image {
  explicit Image(const void* bytes);

  [[nodiscard]] CUresult load_on(int capability, int driver_version) const;

  std::string target;
  int compiler = 0;
  std::map<std::string, int> static_shared_bytes;  ///< of each kernel
  std::map<std::string, std::size_t> variable_bytes;
};

}  // namespace kiln::fake
