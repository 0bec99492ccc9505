// Cuts an element-wise operation with a permuted input into boxes (kernels-src/map/box.cuh). Pure functions.
#pragma once

#include "map/box.cuh"
#include "ops/map/nest.hpp"

namespace kiln::ops {

struct BoxJob {
  const Nest& nest;
  std::size_t tensor;  ///< the input that is staged
  int element_bytes;   ///< of that
  int width;           ///< of the result's vectors
  bool result_is_flat;
  int most_bytes;
};

struct Boxes {
  gpu::view::BoxShape shape{};
  gpu::view::BoxExtent extent{};
  std::vector<gpu::view::BoxSide> sides{};
  unsigned count = 1;
};

/// Whether reading the input in the result's order would use memory badly, and staging it would not.
[[nodiscard]] bool gains_by_boxes(const Nest& nest, std::size_t tensor);

/// Boxes whose segments and runs are about as long as each other, and as long as fits.
[[nodiscard]] Boxes plan_boxes(const BoxJob& job);

}  // namespace kiln::ops
