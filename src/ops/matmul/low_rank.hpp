#pragma once

#include <string>
#include <vector>

#include "ops/operation.hpp"

namespace kiln::ops {

/// The second halves of up to three LoRAs, for the same tokens: y = scale * x Wᵀ + bias, wholly in f32. The weights are
/// floats with few columns, in the file's layout. All tensors are dense.
struct LowRank {
  static constexpr std::int64_t most_rank = 128;

  struct Part {
    Tensor y{}, weights{}, x{};
    float scale = 1;
    Tensor bias{};
  };

  std::vector<Part> parts{};

  [[nodiscard]] std::string name() const;
  void list(Operands& operands) const;
  void check() const;
  void plan(Planner& planner) const;
};

}  // namespace kiln::ops
