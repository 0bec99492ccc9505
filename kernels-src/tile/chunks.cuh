// Which elements are a thread's.
#pragma once

#include "kiln/pdl.cuh"
#include "tile/arguments.cuh"
#include "tile/vec4.cuh"

namespace kiln::gpu::view {

// A thread takes Count parts of Width columns, and the team's parts lie side by side.
template <int Count, int Width = 4>
struct Place {
  u32 row;
  int length;  // 0 beyond the last row
  int first;

  KILN_INLINE explicit Place(const Chunks& chunks)
      : row(chunks.per_row.outer(blockIdx.x) * blockDim.y + threadIdx.y),
        length(row < chunks.rows ? chunks.length : 0),
        first((chunks.per_row.inner(blockIdx.x) * Count * blockDim.x + threadIdx.x) * Width) {}

  [[nodiscard]] KILN_INLINE int column(int part) const { return first + part * blockDim.x * Width; }
  [[nodiscard]] KILN_INLINE Row of(const Operand& operand) const { return operand.row(row, length); }
};

// The number of the table's row, or -1 if it has none such.
KILN_INLINE i64 look_up(const Lookup& lookup, u32 row) {
  const i64 number = load_integer(lookup.numbers.row(row, 1), 0);
  return number >= 0 && number < lookup.count ? number : -1;
}

KILN_INLINE void move_to(Row& row, const Lookup& lookup, i64 number) {
  row.data += number * lookup.stride;
  if (number < 0) row.length = 0;
}

}  // namespace kiln::gpu::view
