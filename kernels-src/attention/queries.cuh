// Queries, from f32 into a tile of 16-bit operands.
#pragma once

#include "arch/warp.cuh"
#include "attention/kv.cuh"
#include "attention/rows.cuh"

namespace kiln::gpu::attention {

// `Threads` threads convert Rows rows to the operand type of K. A row that f16 cannot hold is divided by a power of
// two, and `units` gets the logit of each row's product of 1.
template <class K, int Size, int Rows, int Threads>
KILN_INLINE void stage_queries(const Operands& o, const KvHead& kv, int first_row, int thread, u8* tile, float* units) {
  constexpr int kRowLanes = Size / 8, kRowsAtOnce = lesser(Threads / kRowLanes, Rows);
  constexpr int kBatch = lesser(Rows / kRowsAtOnce, Threads > kWarpSize ? 8 : 4);
  if (thread >= kRowsAtOnce * kRowLanes) return;
  const int unit = thread % kRowLanes;

#pragma unroll 1
  for (int top = thread / kRowLanes; top < Rows; top += kBatch * kRowsAtOnce) {
    float4 loaded[kBatch][2] = {};
    KILN_UNROLL
    for (int i = 0; i < kBatch; i++) {
      const int row = first_row + top + i * kRowsAtOnce;
      const float4* from = reinterpret_cast<const float4*>(Row(o, kv, row).in(o.q, kv)) + 2 * unit;
      if (8 * unit < o.key_size && row < o.rows) loaded[i][0] = from[0], loaded[i][1] = from[1];
    }
    KILN_UNROLL
    for (int i = 0; i < kBatch; i++) {
      const float4 a = loaded[i][0], b = loaded[i][1];
      const float values[8] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
      float largest = 0;
      KILN_UNROLL
      for (const float value : values) largest = fmaxf(largest, fabsf(value));
      constexpr int kBias = 127, kTopExponent = 14;
      const int excess =
          greater(0, static_cast<int>(as_bits(lane_max<kRowLanes>(largest)) >> 23) - kBias - kTopExponent);
      const float factor = o.query_factor * as_float((kBias - excess) << 23);

      Unit operands;
      KILN_UNROLL
      for (int j = 0; j < 4; j++) {
        operands.pairs[j] = pack_operands<K>(values[2 * j] * factor, values[2 * j + 1] * factor);
      }
      const int row = top + i * kRowsAtOnce;
      *reinterpret_cast<Unit*>(tile + tile_offset(Rows, row, unit)) = operands;
      if (unit == 0) units[row] = o.unit * as_float((kBias + excess) << 23);
    }
  }
}

}  // namespace kiln::gpu::attention
