#pragma once

#include <functional>
#include <memory>

namespace kiln::platform {

using ExitAction = std::function<void()>;

/// Runs the action when this process exits, if it is still alive then, and perhaps more than once. It comes before
/// every static destructor if the main thread both calls this and exits; otherwise before those registered so far.
void before_exit(const std::weak_ptr<const ExitAction>& action);

}  // namespace kiln::platform
