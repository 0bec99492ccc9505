#pragma once

#include <vector>

#include "jit/ladder.hpp"

namespace kiln::ops {

/// Every ladder that a problem stands for. This is the one list of what to warm: operations name their problems, and so
/// do records and requests. Throws bad_file for a problem that no operation would name.
[[nodiscard]] std::vector<jit::Ladder> ladders_of(const jit::Problem& problem, const Profile& profile);

}  // namespace kiln::ops
