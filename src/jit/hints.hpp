#pragma once

#include <span>
#include <string>
#include <string_view>

#include "jit/compilers.hpp"

namespace kiln::jit {

/// What to do about the failure that NVRTC's log reports, each remedy after a line feed. It may be empty.
std::string hints_for(std::string_view log, const Compiler& compiler, std::span<const std::string> include_dirs);

/// For code that calls or reads `symbol` without defining it.
std::string hint_for_unresolved(std::string_view symbol);

}  // namespace kiln::jit
