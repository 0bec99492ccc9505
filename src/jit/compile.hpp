#pragma once

#include "jit/code.hpp"
#include "jit/compilers.hpp"
#include "jit/log.hpp"
#include "jit/request.hpp"
#include "jit/workspace.hpp"

namespace kiln::jit {

/// Runs NVRTC and checks what it made. Throws compile_failed, with the compiler's message or the check's.
Code compile(const Request& request, const Assignment& assignment, Log& log, Workspace& workspace);

}  // namespace kiln::jit
