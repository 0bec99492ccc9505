#pragma once

#include "jit/engine.hpp"

namespace kiln::ops {

/// The device's profile, with only those multiprocessors that the stream's kernels may use: a green context or MPS can
/// give it a small share. Blocks that wait for each other must all fit in that share. A context must be current.
[[nodiscard]] const Profile& profile_on(jit::Engine& engine, Stream stream);

/// Whether a block may wait for one that is launched after it. That is safe only in a share that holds the waiting
/// blocks of several kernels at once.
[[nodiscard]] constexpr bool may_wait_for_later_blocks(int multiprocessors) { return multiprocessors >= 64; }

}  // namespace kiln::ops
