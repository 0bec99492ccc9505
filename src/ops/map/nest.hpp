#pragma once

#include <cstdint>
#include <vector>

namespace kiln::ops {

struct Dimension {
  std::int64_t size;
  std::vector<std::int64_t> strides;  ///< in elements; one for each tensor, the result's first
};

/// The dimensions that all tensors of an element-wise operation share, innermost first.
using Nest = std::vector<Dimension>;

}  // namespace kiln::ops
