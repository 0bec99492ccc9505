#pragma once

#include "kiln/attention.hpp"
#include "ops/planner.hpp"

namespace kiln::ops {

/// Checks, chooses and launches.
void plan_attention(Planner& planner, const Attention& operation);

}  // namespace kiln::ops
