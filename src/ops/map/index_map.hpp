// From the shapes and strides of an element-wise operation to one nest of dimensions, and a kernel for it. Pure
// functions.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ops/map/emitter.hpp"
#include "ops/tensor.hpp"

namespace kiln::ops {

/// A tensor as an operation passes over it: its axes, innermost first, with strides in elements.
struct Walk {
  struct Axis {
    std::int64_t size, stride;
  };

  void* data;
  gpu::view::Element element;
  std::vector<Axis> axes{};

  /// All of its elements in their order, whatever its shape.
  static Walk in_order(const Tensor& tensor);

  /// Each of its sizes divides that of `shape`, and it starts again where it has ended.
  static Walk repeated(const Tensor& tensor, const Sizes& shape);
};

/// A generated kernel, and the arguments that are not its chain's.
struct IndexMap {
  MapKey key;  ///< without its expression
  Launch launch{};
  gpu::view::MapExtent extent{};
  std::vector<gpu::view::Radix> sizes{};
  std::vector<void*> data{};
  std::vector<int> strides{};
  std::vector<gpu::view::BoxSide> sides{};
};

/// The first walk is the result's, and all have as many elements. Nothing if they fit no common nest of up to eight
/// dimensions, or if a count or an offset needs more than 31 bits.
[[nodiscard]] std::optional<IndexMap> index_map(std::span<const Walk> walks, int box_bytes);

}  // namespace kiln::ops
