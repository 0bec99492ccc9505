// Which rows a lane holds, and how it loads them. Lane 4g + t takes piece t of two rows: rows 2g and 2g + 1 of the
// tile, or, in a gated product, the same row of the matrix and of its gate. A block's x dimension is whole warps.
#pragma once

#include "arch/memory.cuh"
#include "arch/warp.cuh"
#include "kiln/pdl.cuh"
#include "matmul/arguments.cuh"
#include "quant/piece.cuh"
#include "tile/sum_tile.cuh"

namespace kiln::gpu {

KILN_INLINE int lane_row() { return lane_index() / 4; }
KILN_INLINE int lane_quarter() { return threadIdx.x % 4; }

KILN_INLINE int strip_of(const Product& p, int tile) { return p.gated ? tile : 2 * tile + lane_row() / 4; }
KILN_INLINE int position_of(const Product& p, int half) { return p.gated ? lane_row() : lane_row() % 4 + 4 * half; }
KILN_INLINE int row_of(const Product& p, int tile, int half) {
  return p.gated ? 8 * tile + row_at_position(lane_row()) : 16 * tile + 2 * lane_row() + half;
}

template <class F>
KILN_INLINE int quarters_of(const Product& p, int k_tile) {
  return F::kLength < Strip<F>::kKTile && k_tile == p.short_k_tile ? p.short_quarters : 4;
}

struct TilePosition {
  int tile, k_tile;
};

KILN_INLINE const float* x_of_slot(const Product& p, int slot) {
  return p.x + i64{small_quotient(slot, p.slots_per_x)} * p.x_stride;
}

// A slot's matrix. If the routing may be the previous kernel's work, this waits for that kernel.
struct Expert {
  int matrix = 0;

  KILN_INLINE Expert(const Product& p, int slot) {
    if (!p.experts) return;
    if (!p.routed_early) wait_for_previous_kernel();
    if (p.has_matrix(slot)) matrix = p.experts[slot];
  }

  // NaN for a number out of range. It looks again, which spares a register in between.
  static KILN_INLINE float unit(const Product& p, int slot) { return p.has_matrix(slot) ? 1 : as_float(0x7fffffff); }
};

// From global memory. A lane past the last row or piece repeats it: its sums are dropped, or its x is zero.
template <bool Transposed, class F>
KILN_INLINE void load_tile(Piece<F> (&pieces)[2], const Product& p, int matrix, int tile, int k_tile) {
  const int strips = ceil_div(p.rows, kStripRows), strip = min(strip_of(p, tile), strips - 1);
  const int quarters = quarters_of<F>(p, k_tile);
  const i64 offset = matrix * p.matrix_bytes + Strip<F>::offset(strips, k_tile, strip, quarters);
  KILN_UNROLL
  for (int h = 0; h < 2; h++) {
    if constexpr (Transposed) {
      pieces[h].load_transposed(p.weights[h] + offset, position_of(p, h), lane_quarter(), quarters);
    } else {
      pieces[h].load(p.weights[h] + offset,
                     PiecePlace<F>::of(0, position_of(p, h), lesser(lane_quarter(), quarters - 1)));
    }
  }
}

// Asks L2 for what load_tile() will read.
template <class F>
KILN_INLINE void prefetch_tile(const Product& p, int matrix, int tile, int k_tile) {
  static_assert(Strip<F>::kBytes <= kCacheLine * kWarpSize);
  const int strips = ceil_div(p.rows, kStripRows), quarters = quarters_of<F>(p, k_tile);
  const int at = min(kCacheLine * lane_index(), Strip<F>::bytes(quarters) - 1);
  KILN_UNROLL
  for (int h = 0; h < 2; h++) {
    const int strip = min(p.gated ? tile : 2 * tile + h, strips - 1);
    prefetch_line(p.weights[h] + (matrix * p.matrix_bytes + Strip<F>::offset(strips, k_tile, strip, quarters) + at));
  }
}

// The format of a tile's bottom rows.
template <class F>
struct GateFormat {
  using Type = F;
};

// What a lane's sums are multiplied by at the end, and what its scales are multiplied by first.
template <class Math>
struct Gains {
  using F = typename Math::Format;
  float of_scales[2], of_sums[2];

  KILN_INLINE Gains(const Product& p, int matrix) {
    KILN_UNROLL
    for (int h = 0; h < 2; h++) {
      of_scales[h] = Math::kInHalves ? p.gains[h][matrix] : 1;
      const float unit = h == 0 ? kHalfUnit<F> : kHalfUnit<typename GateFormat<F>::Type>;
      of_sums[h] = Math::kInHalves ? as_float(as_bits(2.F) + as_bits(0.5F) - as_bits(of_scales[h] * unit)) : 1;
    }
  }
};

}  // namespace kiln::gpu
