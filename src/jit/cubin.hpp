#pragma once

#include <map>
#include <string_view>

#include "kiln/kernel.hpp"

namespace kiln::jit {

/// What the assembler gave each kernel of a cubin for this architecture, by its symbol. Empty for PTX.
std::map<std::string_view, Resources> resources_in(std::string_view cubin, int architecture);

}  // namespace kiln::jit
