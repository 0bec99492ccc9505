// In a graph, a step may write its result in the form that the product after it reads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "matmul/packed_y.cuh"

namespace kiln::ops {

class Planner;

/// What a product needs of the step that is to pack its x.
struct PackedReader {
  int piece;
  std::int64_t columns;
  int batch_tokens;
  const void* experts;  ///< by which the positions must be sorted, into batches of that size
  std::int64_t matrices;

  [[nodiscard]] std::size_t bytes(std::int64_t positions) const;

  /// In memory of that size.
  [[nodiscard]] gpu::PackedY in(void* memory, std::int64_t positions) const;
};

/// Nothing unless the next step is a product that alone reads these dense rows, and can take them packed. Whoever packs
/// them must have made the stream's mailboxes, and notes them in Predecessor::packed.
[[nodiscard]] std::optional<PackedReader> packed_reader(Planner& planner, const void* y, std::int64_t columns,
                                                        std::int64_t rows);

}  // namespace kiln::ops
