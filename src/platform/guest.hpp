// Keeps a compiler that runs inside the host's process from disturbing the host.
#pragma once

#include <functional>

#include "platform/library.hpp"

namespace kiln::platform {

/// Runs `work` to its end on a thread of its own, and throws what it throws. That thread has a stack deep enough for a
/// compiler, takes no signal that is sent to the process, and has the C locale for its own.
void run_apart(const std::function<void()>& work);

/// From now on the library's calls of signal() do nothing, and it cannot change the process's limit of CPU time, nor
/// its locale from within run_apart().
/// `symbol` is any function of the library.
void keep_from_process_state(const Library& library, const char* symbol);

/// Lets other threads run first when cores are short. The work that it runs apart does the same.
void lower_thread_priority();

}  // namespace kiln::platform
