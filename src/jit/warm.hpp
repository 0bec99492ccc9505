#pragma once

#include <stop_token>

#include "jit/warm_plan.hpp"
#include "kiln/warm.hpp"

namespace kiln::jit {

/// Builds the catalogue's kernels for the request's devices, and returns when done or stopped. Of the request it
/// reads `devices`, `jobs`, `check` and `progress`. One that can be stopped is in the background: its threads, the
/// caller among them, get a low priority.
WarmResult warm(const WarmRequest& request, const Catalogue& catalogue, const std::stop_token& stop = {});

}  // namespace kiln::jit
