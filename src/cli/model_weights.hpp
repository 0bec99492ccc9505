#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/model.hpp"
#include "kiln/matmul.hpp"

namespace kiln::cli {

struct ModelWeights {
  struct Tensor {
    std::string_view name;
    WeightsShape shape;
    std::span<const std::byte> bytes;
    int experts_used = 0;
  };

  std::vector<Tensor> distinct;            ///< the first matrix, or set of experts, of each shape and format
  std::vector<std::string> skipped_types;  ///< of matrices in formats that kiln lacks
};

/// Warns of the skipped types.
ModelWeights find_weights(const gguf::Model& model, std::string_view file);

}  // namespace kiln::cli
