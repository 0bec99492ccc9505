#pragma once

#include "jit/engine.hpp"

namespace kiln::ops {

/// The device's profile, with only those multiprocessors that the stream's kernels may use: a green context or MPS can
/// give it a small share. Blocks that wait for each other must all fit in that share. A context must be current.
[[nodiscard]] const Profile& profile_on(jit::Engine& engine, Stream stream);

}  // namespace kiln::ops
