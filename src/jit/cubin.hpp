#pragma once

#include <optional>
#include <string_view>

#include "kiln/kernel.hpp"

namespace kiln::jit {

/// What the assembler gave one kernel of a cubin for this architecture. Nothing for PTX, or if it has no such kernel.
std::optional<Resources> resources_in(std::string_view cubin, std::string_view symbol, int architecture);

}  // namespace kiln::jit
