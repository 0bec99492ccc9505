// Queries, from f32 into a tile of 16-bit operands.
#pragma once

#include "arch/memory.cuh"
#include "arch/warp.cuh"
#include "attention/kv.cuh"
#include "attention/rows.cuh"

namespace kiln::gpu::attention {

// Lanes lanes convert a row to the operand type of K. A row that f16 cannot hold is divided by a power of two. Gives
// the logit of the row's product of 1.
template <class K, int Lanes, int Units>
KILN_INLINE float convert_query(const Operands& o, const float4 (&loaded)[Units][2], Unit (&operands)[Units]) {
  constexpr int kBias = 127, kTopExponent = 14;
  float largest = 0;
  KILN_UNROLL
  for (int i = 0; i < 2 * Units; i++) {
    const float4 v = loaded[i / 2][i % 2];
    largest = fmaxf(largest, fmaxf(fmaxf(fabsf(v.x), fabsf(v.y)), fmaxf(fabsf(v.z), fabsf(v.w))));
  }
  const int excess = greater(0, static_cast<int>(as_bits(lane_max<Lanes>(largest)) >> 23) - kBias - kTopExponent);
  const float factor = o.query_factor * as_float((kBias - excess) << 23);
  KILN_UNROLL
  for (int i = 0; i < 2 * Units; i++) {
    const float4 v = loaded[i / 2][i % 2];
    operands[i / 2].pairs[i % 2 * 2] = pack_operands<K>(v.x * factor, v.y * factor);
    operands[i / 2].pairs[i % 2 * 2 + 1] = pack_operands<K>(v.z * factor, v.w * factor);
  }
  return o.unit * as_float((kBias + excess) << 23);
}

// Into the L1 cache, for a block that has other loads to wait for first.
template <int Rows>
KILN_INLINE void prefetch_queries(const Operands& o, const KvHead& kv, int first_row) {
  constexpr int kLineFloats = 32;
  const int column = threadIdx.x / Rows * kLineFloats;
  if (column < o.key_size) prefetch_to_l1(Row(o, kv, first_row + threadIdx.x % Rows).in(o.q, kv) + column);
}

// `Threads` threads convert Rows rows, and `units` gets the logit of each row's product of 1.
template <class K, int Size, int Rows, int Threads>
KILN_INLINE void stage_queries(const Operands& o, const KvHead& kv, int first_row, int thread, u8* tile, float* units) {
  constexpr int kRowLanes = Size / 8, kRowsAtOnce = lesser(Threads / kRowLanes, Rows);
  constexpr int kBatch = lesser(Rows / kRowsAtOnce, Threads > kWarpSize ? 8 : 4);
  if (thread >= kRowsAtOnce * kRowLanes) return;
  const int unit = thread % kRowLanes;

#pragma unroll 1
  for (int top = thread / kRowLanes; top < Rows; top += kBatch * kRowsAtOnce) {
    float4 loaded[kBatch][1][2] = {};
    KILN_UNROLL
    for (int i = 0; i < kBatch; i++) {
      const int row = first_row + top + i * kRowsAtOnce;
      const float4* from = reinterpret_cast<const float4*>(Row(o, kv, row).in(o.q, kv)) + 2 * unit;
      if (8 * unit < o.key_size && row < o.rows) loaded[i][0][0] = from[0], loaded[i][0][1] = from[1];
    }
    KILN_UNROLL
    for (int i = 0; i < kBatch; i++) {
      Unit operands[1];
      const float product_unit = convert_query<K, kRowLanes>(o, loaded[i], operands);
      const int row = top + i * kRowsAtOnce;
      *reinterpret_cast<Unit*>(tile + tile_offset(Rows, row, unit)) = operands[0];
      if (unit == 0) units[row] = product_unit;
    }
  }
}

}  // namespace kiln::gpu::attention
