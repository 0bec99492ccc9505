// Times the rungs of a product's ladder on the GPU at hand.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "jit/engine.hpp"
#include "kiln/matmul.hpp"

namespace kiln::trial {

inline constexpr double clear_win = 0.96;  ///< the share of the guess's time that a rival must come under
inline constexpr int timing_rounds = 2;    ///< an idle GPU's clocks are low at first

struct Timing {
  std::string rung;
  double microseconds;  ///< over all the shapes
};

struct Tuned {
  std::vector<Timing> timings;  ///< the planner's guess first. None if it has no rival
  std::string winner;
};

[[nodiscard]] bool is_tunable(const jit::Ladder& ladder);

/// Times the rungs that could win and are right, or `quickly` only the likeliest rival, and remembers the winner. The
/// planner's guess stays unless another is clearly faster.
Tuned tune(jit::Engine& engine, const jit::Ladder& ladder, std::span<const WeightsShape> shapes, bool quickly = false);

}  // namespace kiln::trial
