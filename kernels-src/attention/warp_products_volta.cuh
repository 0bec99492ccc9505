// As warp_products.cuh, on Volta's mma, for f16.
//
// The four teams of lanes share a square of 16 by 16. Its rows and columns are dealt out so that a lane gets the
// results which Softmax expects in its partner: the lane whose number has bits 0 and 2 exchanged. Scores go there at
// once. Sums stay until the end, and have an order of columns that lets one load of values serve two instructions.
#pragma once

#include "arch/mma_volta.cuh"
#include "attention/softmax.cuh"

namespace kiln::gpu::attention {

KILN_INLINE int lane_bit(int bit) { return lane_index() >> bit & 1; }
KILN_INLINE int partner_lane() { return (lane_index() & ~5) | lane_bit(0) << 2 | lane_bit(2); }

// A lane gives row g or g + 8 of operand A, and gets sums of both.
KILN_INLINE int given_row() { return partner_lane() / 4 + 8 * lane_bit(1); }

KILN_INLINE uint4 unit_at(const u8* tile, int tile_rows, int row, int unit) {
  return *reinterpret_cast<const uint4*>(tile + tile_offset(tile_rows, row, unit));
}

template <class K, int Size, int Tiles>
KILN_INLINE void multiply_keys(float (&scores)[Tiles][4], const u8* queries, const u8* keys) {
  static_assert(!kIsBfloat<K>);
  const int key = 8 * lane_bit(4) + 4 * lane_bit(1) + 2 * lane_bit(2) + lane_bit(0);
  float sums[Tiles / 2][8] = {};
#pragma unroll 4
  for (int unit = 0; unit < Size / 8; unit++) {
    const uint4 a = unit_at(queries, kWarpRows, given_row(), unit);
    KILN_UNROLL
    for (int down = 0; down < Tiles / 2; down++) {
      const uint4 b = unit_at(keys, 8 * Tiles, 16 * down + key, unit);
      mma_volta(sums[down], a.x, a.y, b.x, b.y);
      mma_volta(sums[down], a.z, a.w, b.z, b.w);
    }
  }
  KILN_UNROLL
  for (int i = 0; i < 4 * Tiles; i++) scores[i / 4][i % 4] = __shfl_sync(kAllLanes, sums[i / 8][i % 8], partner_lane());
}

template <class V, int SumTiles, int Tiles>
KILN_INLINE void multiply_values(float (&sums)[SumTiles][4], const float (&weights)[Tiles][4], const u8* values) {
  static_assert(!kIsBfloat<V>);
  KILN_UNROLL
  for (int tile = 0; tile < Tiles; tile++) {
    const u32 top = pack_operands<V>(weights[tile][0], weights[tile][1]);
    const u32 bottom = pack_operands<V>(weights[tile][2], weights[tile][3]);
    u32 pairs[4];  // the given row's weights of the tile's eight keys
    KILN_UNROLL
    for (int t = 0; t < 4; t++) {
      const int holder = partner_lane() / 4 * 4 + t;
      const u32 of_top = __shfl_sync(kAllLanes, top, holder), of_bottom = __shfl_sync(kAllLanes, bottom, holder);
      pairs[t] = lane_bit(1) != 0 ? of_bottom : of_top;
    }
    KILN_UNROLL
    for (int odd = 0; odd < 2; odd++) {  // every second key, so that the loads do not meet in a bank
      const u32 pick = odd != 0 ? 0x7632 : 0x5410;
      const u32 a0 = __byte_perm(pairs[0], pairs[1], pick), a1 = __byte_perm(pairs[2], pairs[3], pick);
      const int key = 8 * tile + 2 * (lane_index() % 4) + odd;
      KILN_UNROLL
      for (int first = 0; first < SumTiles; first += 4) {
        const uint4 b = unit_at(values, 8 * Tiles, key, first + 2 * lane_bit(4) + lane_bit(2));
        mma_volta_by_rows(sums[first], sums[first + 1], a0, a1, b.x, b.y);
        mma_volta_by_rows(sums[first + 2], sums[first + 3], a0, a1, b.z, b.w);
      }
    }
  }
}

template <int Size>
KILN_INLINE void shrink_sums(Softmax<Size>& softmax, const float (&decay)[2]) {
  softmax.shrink({__shfl_sync(kAllLanes, decay[0], partner_lane()), __shfl_sync(kAllLanes, decay[1], partner_lane())});
}

// Gives each lane the sums that Softmax expects there. Of every 32 columns, a lane's tile j has had the pair at
// 16 (j & 1) + 8 (bit 2) + 4 (j >> 1) + 2 (bit 1).
template <int Size>
KILN_INLINE void settle_sums(Softmax<Size>& softmax) {
  const int holder = (partner_lane() & ~6) | lane_bit(0) << 1;
  KILN_UNROLL
  for (int i = 0; i < Size / 8; i++) {
    float(*const tiles)[4] = softmax.sums + i / 4 * 4;
    float settled[4];
    KILN_UNROLL
    for (int tile = 0; tile < 4; tile++) {
      const float low = __shfl_sync(kAllLanes, tiles[tile / 2][i % 4], holder | tile % 2 << 2);
      const float high = __shfl_sync(kAllLanes, tiles[2 + tile / 2][i % 4], holder | tile % 2 << 2);
      settled[tile] = lane_bit(1) != 0 ? high : low;
    }
    KILN_UNROLL
    for (int tile = 0; tile < 4; tile++) tiles[tile][i % 4] = settled[tile];
  }
}

}  // namespace kiln::gpu::attention
