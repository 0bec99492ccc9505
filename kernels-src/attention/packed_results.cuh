// Results that the next product reads as they are.
#pragma once

#include "arch/half.cuh"
#include "attention/rows.cuh"

namespace kiln::gpu::attention {

class PackedRow {
 public:
  KILN_INLINE PackedRow(const Operands& o, int sequence, const Row& row)
      : y_(o.packed_y), position_(sequence * o.queries + row.query), first_(row.head * o.value_size) {}

  KILN_INLINE void store(int column, float a, float b) const {
    *y_.word_at(position_, first_ + column) = pack_halves(a * (1 / kUnit), b * (1 / kUnit));
  }

  // Some lane of each row calls it, with the first column that it stores.
  KILN_INLINE void store_unit(int column) const {
    if (first_ + column == 0) y_.units[position_] = kUnit;
  }

  KILN_INLINE void store(int column, float4 v) const {
    store(column, v.x, v.y), store(column + 2, v.z, v.w);
    store_unit(column);
  }

 private:
  // A result is a mean of f16 values, so only rounding could take it out of their range.
  static constexpr float kUnit = 2;

  const PackedY& y_;
  int position_, first_;
};

// `y` is where they go if they are not packed.
KILN_INLINE void store_four(const Operands& o, const KvHead& kv, int row, int column, float* y, float4 results) {
  if (o.packed_y.image != nullptr) return PackedRow(o, kv.sequence, Row(o, kv, row)).store(column, results);
  *reinterpret_cast<float4*>(y) = results;
}

}  // namespace kiln::gpu::attention
