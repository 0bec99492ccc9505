// Spares a hit the reading of a large library's headers. The key that they gave is remembered on this machine, with the
// state of each file that it depends on.
#pragma once

#include "cache/store.hpp"
#include "jit/code.hpp"
#include "jit/compilers.hpp"
#include "jit/request.hpp"

namespace kiln::jit {

/// For an unread request whose files have not changed: gives it its key, and says which code is up to date.
bool take_shortcut(Request& request, cache::Store& store, Compilers& compilers);

/// `info` is of code that is up to date for this request. Small sources get no shortcut, nor those just written.
void leave_shortcut(const Request& request, const CodeInfo& info, cache::Store& store, Compilers& compilers);

}  // namespace kiln::jit
