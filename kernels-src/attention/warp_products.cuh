// The two products of attention for one warp's 16 rows, with mma, from tiles in shared memory.
#pragma once

#include "arch/matrix_load.cuh"
#include "arch/mma.cuh"
#include "attention/softmax.cuh"

namespace kiln::gpu::attention {

template <class F>
KILN_INLINE void multiply(float (&sum)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  if constexpr (kIsBfloat<F>) {
    mma_bf16(sum, a, b0, b1);
  } else {
    mma_f16(sum, a, b0, b1);
  }
}

// This lane's address for the four matrices of a 16 by 16 square of a tile.
template <int TileRows>
KILN_INLINE u32 square_address(const u8* tile, int down, int across) {
  const int in_panel = tile_offset(TileRows, lane_index() % 16, across % 4 * 2 + lane_index() / 16);
  return shared_address(tile) + in_panel + (across / 4 * TileRows + 16 * down) * kPanelRow;
}

template <class K, int Size, int Tiles>
KILN_INLINE void multiply_keys(float (&scores)[Tiles][4], const u8* queries, const u8* keys) {
  KILN_UNROLL
  for (int i = 0; i < 4 * Tiles; i++) scores[i / 4][i % 4] = 0;
  KILN_UNROLL
  for (int across = 0; across < Size / 16; across++) {
    u32 a[4], b[4];
    load_matrices(a, square_address<kWarpRows>(queries, 0, across));
    KILN_UNROLL
    for (int down = 0; down < Tiles / 2; down++) {
      load_matrices(b, square_address<8 * Tiles>(keys, down, across));
      multiply<K>(scores[2 * down], a, b[0], b[2]);
      multiply<K>(scores[2 * down + 1], a, b[1], b[3]);
    }
  }
}

template <class V, int SumTiles, int Tiles>
KILN_INLINE void multiply_values(float (&sums)[SumTiles][4], const float (&weights)[Tiles][4], const u8* values) {
  u32 a[Tiles / 2][4], b[4];
  pack_weights<V>(a, weights);
  KILN_UNROLL
  for (int down = 0; down < Tiles / 2; down++) {
    KILN_UNROLL
    for (int across = 0; across < SumTiles / 2; across++) {
      load_matrices_transposed(b, square_address<8 * Tiles>(values, down, across));
      multiply<V>(sums[2 * across], a[down], b[0], b[1]);
      multiply<V>(sums[2 * across + 1], a[down], b[2], b[3]);
    }
  }
}

template <int Size>
KILN_INLINE void shrink_sums(Softmax<Size>& softmax, const float (&decay)[2]) {
  softmax.shrink(decay);
}

// After the last product. Here the sums already lie as Softmax expects.
template <int Size>
KILN_INLINE void settle_sums(Softmax<Size>& /*softmax*/) {}

}  // namespace kiln::gpu::attention
