// Several products of one token in one launch, with the norm before them.
#pragma once

#include <span>

#include "kiln/matmul.hpp"

namespace kiln::ops {

/// x is divided by the root of its mean square plus epsilon, and multiplied by the weight. No weight means no norm.
struct InputNorm {
  const float* weight = nullptr;  ///< constant: it is read before the previous kernel has ended
  float epsilon = 0;
};

struct GroupPart {
  const Weights* weights;
  Matmul product;
};

/// The products share x, its length and their stream, and none writes what another reads. Those of one format that
/// follow each other share a launch. x is kept as precise as f16. Returns false, with nothing launched, unless the
/// one-token kernel serves them all.
[[nodiscard]] bool matmul_group(std::span<const GroupPart> parts, const InputNorm& norm);

}  // namespace kiln::ops
