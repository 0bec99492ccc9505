#pragma once

#include "jit/engine.hpp"

namespace kiln::trial {

/// kiln's tuned constants come from Hopper, and only there have its tests run.
[[nodiscard]] inline bool is_known(const Profile& profile) { return profile.capability == 90; }

/// What happens before a GPU first uses a ladder that has a key: tuning, as KILN_TUNE says, and on a GPU that is not
/// known, the check of its kernels.
void before_first_use(jit::Engine& engine, const jit::Ladder& ladder);

}  // namespace kiln::trial
