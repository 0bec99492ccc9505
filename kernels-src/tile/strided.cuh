// A tensor whose elements a kernel finds by their coordinates, and the loop that makes each element of a result.
#pragma once

#include "tile/arguments.cuh"

namespace kiln::gpu::view {

// A dimension of size 1 has a stride of 0, so it stands for any coordinate.
struct Strided {
  u8* data;
  i64 strides[4];
  int sizes[4];
  Element element;
  bool wide;  // as a Row's, for all rows

  [[nodiscard]] KILN_INLINE Row row(int i1, int i2 = 0, int i3 = 0) const {
    return {data + i1 * strides[1] + i2 * strides[2] + i3 * strides[3], strides[0], sizes[0], element, wide};
  }
  template <class T = float>
  [[nodiscard]] KILN_INLINE T& at(int i0, int i1 = 0, int i2 = 0, int i3 = 0) const {
    return *reinterpret_cast<T*>(data + i0 * strides[0] + i1 * strides[1] + i2 * strides[2] + i3 * strides[3]);
  }
};

// The coordinates of a row, in dimensions 1 to 3.
struct RowIndex {
  int i1, i2, i3;
};

struct RowNumbering {
  Radix second, third;

  [[nodiscard]] KILN_INLINE RowIndex of(u32 row) const {
    const u32 outer = second.outer(row);
    return {static_cast<int>(second.inner(row)), static_cast<int>(third.inner(outer)),
            static_cast<int>(third.outer(outer))};
  }
};

// A result whose elements are spread over threads.
struct Spread {
  static constexpr int kEach = 4;

  Strided y;
  Chunks chunks;
  RowNumbering rows;
};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "tile/chunks.cuh"

namespace kiln::gpu::view {

KILN_INLINE Row row_at(const Strided& tensor, RowIndex at) { return tensor.row(at.i1, at.i2, at.i3); }

// Of an f32 row, whatever its alignment.
KILN_INLINE float4 load_four(Row row, int column) {
  row.element = Element::f32;
  const Vec4 v = fetch<Access::any>(row, column);
  return {v.at[0], v.at[1], v.at[2], v.at[3]};
}

KILN_INLINE void store_four(Row row, int column, float4 v) {
  row.element = Element::f32;
  store<Access::any>(row, column, {{v.x, v.y, v.z, v.w}});
}

// of_row(index) gives a function from a column to that element's value. It is asked only for columns that exist.
template <class OfRow>
KILN_INLINE void make_elements(const Spread& result, const OfRow& of_row) {
  allow_next_kernel();
  const Place<Spread::kEach, 1> place(result.chunks);
  const RowIndex index = result.rows.of(place.row);
  const Row y = row_at(result.y, index);
  wait_for_previous_kernel();
  if (place.first >= place.length) return;

  const auto element = of_row(index);
  float values[Spread::kEach];
  KILN_UNROLL
  for (int i = 0; i < Spread::kEach; i++) values[i] = element(lesser(place.column(i), place.length - 1));
  KILN_UNROLL
  for (int i = 0; i < Spread::kEach; i++) store_one(y, place.column(i), values[i]);
}

}  // namespace kiln::gpu::view
#endif
