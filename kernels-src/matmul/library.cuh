// The steps around a product by cuBLAS: weights and x as plain matrices of f16 or f32, and the results' last steps.
// Both matrices have whole k-tiles, with their columns in an order that lets four lanes write neighbouring bytes.
#pragma once

#include "matmul/epilogue.cuh"
#include "matmul/pack.cuh"

namespace kiln::gpu {

template <int Piece, bool InHalves>
struct PlainImage {
  static constexpr int kPiece = Piece, kTop = InHalves ? 14 : 0;

  static KILN_INLINE int vec4_at(int place) { return place; }

  // Tokens of a usual size share one unit, which cuBLAS can apply. They keep more of their small values than in plain
  // f16.
  static KILN_INLINE u32 scaled_for(u32 peak) {
    const bool usual = peak >= as_bits(0x1p-3F) && peak < as_bits(0x1p9F);
    return usual ? as_bits(Slice::usual_unit(InHalves) * (1 << kTop)) : peak;
  }

  // In vec4s, from the start of a row.
  static KILN_INLINE int place(int k_tile, int quarter, int vec4) {
    return k_tile * Piece + vec4 / 2 * 8 + quarter * 2 + vec4 % 2;
  }

  static KILN_INLINE void store(const Packed& packed, int position, int k_tile, int k_tiles, int vec4, const Item& item,
                                bool valid) {
    const i64 row = i64{position} * k_tiles * Piece;
    if constexpr (InHalves) {
      // Neighbouring lanes trade a vec4, so that each store fills whole sectors of 32 bytes.
      const bool odd = vec4 % 2;
      KILN_UNROLL
      for (int q = 0; q < 4; q += 2) {
        const uint2 low = pack_vec4(item.vec4s[q]), high = pack_vec4(item.vec4s[q + 1]), given = odd ? low : high;
        const u32 x = __shfl_xor_sync(kAllLanes, given.x, 1), y = __shfl_xor_sync(kAllLanes, given.y, 1);
        const uint4 pair = odd ? make_uint4(x, y, high.x, high.y) : make_uint4(low.x, low.y, x, y);
        if (valid) reinterpret_cast<uint4*>(packed.image)[(row + place(k_tile, q + odd, vec4)) / 2] = pair;
      }
    } else {
      KILN_UNROLL
      for (int q = 0; q < 4 && valid; q++)
        reinterpret_cast<float4*>(packed.image)[row + place(k_tile, q, vec4)] = item.vec4s[q];
    }
  }
};

// One warp a strip of the matrix (0) or its gate (1). The grid is (strips / warps, k-tiles).
template <class F, bool InHalves>
KILN_INLINE void run_expand_weights(const Product& p, const Slice& slice, int which) {
  using Image = PlainImage<F::kPiece, InHalves>;
  const int strip = blockIdx.x * blockDim.y + threadIdx.y, k_tile = blockIdx.y,
            quarters = Strip<F>::quarters(p.columns, k_tile);
  const int row = strip * kStripRows + row_at_position(lane_row());
  allow_next_kernel();
  wait_for_previous_kernel();
  if (row >= slice.rows) return;

  Piece<F> piece;
  const i64 offset =
      Strip<F>::offset(ceil_div(p.rows, kStripRows), k_tile, slice.first_row / kStripRows + strip, quarters);
  piece.load((which ? p.weights[1] : p.weights[0]) + offset,
             PiecePlace<F>::of(0, lane_row(), min(lane_quarter(), quarters - 1)));
  const float factor = InHalves ? *(which ? p.gains[1] : p.gains[0]) * kHalfUnit<F> : 1;
  const auto weights = [&](int vec4) {
    const float4 v = piece.floats(vec4, F::scale(piece.header, lane_quarter(), 4 * vec4 / F::kGroup));
    return make_float4(v.x * factor, v.y * factor, v.z * factor, v.w * factor);
  };
  KILN_UNROLL
  for (int vec4 = 0; vec4 < Piece<F>::kVec4s; vec4 += 2) {
    const i64 at = i64{row} * gridDim.y * F::kPiece + Image::place(k_tile, lane_quarter(), vec4);
    if constexpr (InHalves) {
      const uint2 a = pack_vec4(weights(vec4)), b = pack_vec4(weights(vec4 + 1));
      static_cast<uint4*>(slice.weights)[at / 2] = make_uint4(a.x, a.y, b.x, b.y);
    } else {
      static_cast<float4*>(slice.weights)[at] = weights(vec4);
      static_cast<float4*>(slice.weights)[at + 1] = weights(vec4 + 1);
    }
  }
}

template <class F, bool InHalves>
__global__ void expand_weights(const Product p, const Slice slice, int which) {
  run_expand_weights<F, InHalves>(p, slice, which);
}

// One warp for a tile of the slice and 32 slots. The grid is (tiles / warps, slots / 32).
template <bool InHalves>
KILN_INLINE void run_finish_slice(const Product& p, const Packed& packed, const Slice& slice) {
  constexpr int kColumns = Slice::kWarpSlots / 8;
  const int tile_rows = p.gated ? 8 : 16, tile = blockIdx.x * blockDim.y + threadIdx.y,
            first = blockIdx.y * 8 * kColumns;
  allow_next_kernel();
  wait_for_previous_kernel();
  if (tile * tile_rows >= slice.rows) return;
  const auto unit_of = [&](int slot) { return packed.units[min(slot, p.slots - 1)] / Slice::usual_unit(InHalves); };
  if (slice.in_place && __all_sync(kAllLanes, unit_of(first + lane_index()) == 1)) return;

  SumTile<1, kColumns> sums;
  sums.each([&](float& sum, auto at) {
    const int slot = first + 8 * at.column + 2 * lane_quarter() + at.odd, row = row_of(p, tile, at.half);
    sum = slot < p.slots && row < slice.rows ? slice.sums[at.half][i64{slot} * slice.sums_stride + row] : 0;
  });
  apply_units(sums, {1, 1}, [&](int n, int token) { return unit_of(first + 8 * n + token); });
  write_results(sums, p, 0, slice.first_row / tile_rows + tile, first, p.slots - first);
}

template <bool InHalves>
__global__ void finish_slice(const Product p, const Packed packed, const Slice slice) {
  run_finish_slice<InHalves>(p, packed, slice);
}

}  // namespace kiln::gpu
