#pragma once

#include "ops/rope/rope.hpp"
#include "rope/rope.cuh"

namespace kiln::ops {

/// The arguments that say how far each pair turns, if this many columns do. The parts are left to the caller.
[[nodiscard]] gpu::view::RopeArguments angles_of(const Rope& rope, std::int64_t dimensions);

}  // namespace kiln::ops
