#pragma once

#include <vector>

#include "jit/ladder.hpp"
#include "ops/matmul/terms.hpp"

namespace kiln::ops {

/// Every ladder that loading these weights and multiplying by them can ask for. No rows and columns: any shape.
std::vector<jit::Ladder> matmul_ladders(const Profile& profile, const WeightsShape& shape,
                                        bool too_wide_for_f16 = false, Rounding rounding = Rounding::any);

}  // namespace kiln::ops
