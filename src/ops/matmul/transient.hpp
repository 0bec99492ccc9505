// Products with weights that do not lie repacked: those that a host sends for one batch, or keeps a cache of.
#pragma once

#include "ops/matmul/launch.hpp"

namespace kiln::ops {

struct TransientWeights {
  static constexpr std::int64_t most_matrices = 1 << 20;

  Tensor weights;
  Tensor gate;       ///< optional
  std::size_t room;  ///< the bytes of copies that exist at a time
};

/// Repacks the matrices that the product uses into scratch memory, a part at a time, and multiplies by each part. It
/// waits for the stream only on a rung that needs the weights' range. With experts, the product has no biases.
void plan_transient(Planner& planner, const TransientWeights& weights, const Matmul& product, const MatmulTerms& terms);

[[nodiscard]] jit::Ladder renumbering_ladder(const WeightsShape& shape);

}  // namespace kiln::ops
