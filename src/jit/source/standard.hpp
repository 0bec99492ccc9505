#pragma once

#include <map>
#include <string>

namespace kiln::jit {

/// The C and C++ headers that kiln gives to users' kernels, since NVRTC has none: name to text.
const std::map<std::string, std::string>& standard_headers();

}  // namespace kiln::jit
