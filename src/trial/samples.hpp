// Made-up inputs on which any rung of a ladder can run.
#pragma once

#include <functional>

#include "ops/matmul/method.hpp"
#include "trial/bench.hpp"

namespace kiln::trial {

struct Sample {
  Tensor y;                                     ///< dense f32
  int copies = 1;                               ///< of its weights
  std::function<void(const Loaded&, int)> run;  ///< on one of the copies
};

/// A small, ragged one for a ladder that has a key. The ladder and the bench must outlive it.
[[nodiscard]] Sample small_sample(Bench& bench, const jit::Ladder& ladder);

struct ProductSize {
  WeightsShape weights;
  std::int64_t tokens;
  int experts_used = 0;
  int copies = 1;
};

[[nodiscard]] Sample product_sample(Bench& bench, const ops::Bucket& bucket, const ProductSize& size);

}  // namespace kiln::trial
