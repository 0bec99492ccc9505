// Made-up inputs on which any rung of a ladder can run.
#pragma once

#include <functional>

#include "trial/bench.hpp"

namespace kiln::trial {

struct Sample {
  Tensor y;                                     ///< dense f32
  int copies = 1;                               ///< of its weights
  std::function<void(const Loaded&, int)> run;  ///< on one of the copies
};

/// A small, ragged one for a ladder that has a key. The ladder and the bench must outlive it. Nothing if its last rung
/// needs kernels that cannot be had.
[[nodiscard]] std::optional<Sample> small_sample(Bench& bench, const jit::Ladder& ladder);

}  // namespace kiln::trial
