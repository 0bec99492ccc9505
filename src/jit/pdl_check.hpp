#pragma once

#include <string>
#include <string_view>

#include "jit/ptx.hpp"

namespace kiln::jit {

/// Whether the kernel, or something that it calls, waits for its predecessor.
bool waits(const ptx::Module& module, std::string_view kernel);

// Both look at the kernel and all that it calls, and return what is wrong and how to mend it, or nothing.

/// For a kernel that is launched with PDL. It must wait, and may make no unmarked `.nc` load: the assembler moves
/// those above the wait, whatever their order in the PTX.
std::string check_enrolled(const ptx::Module& module, std::string_view kernel);

/// For a kernel that did not ask for PDL. It must not wait.
std::string check_not_enrolled(const ptx::Module& module, std::string_view kernel);

}  // namespace kiln::jit
