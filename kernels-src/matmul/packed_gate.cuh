// A gated product that writes its results as the next product's x.
//
// No block sees a whole row of them, so their unit comes from a bound and not from their peak. A sum is at most the
// length of x times that of its row of weights, and no activation is larger than its gate. The pass before the product
// scales x to a fixed length, so that x's unit tells its length.
#pragma once

#include "arch/approximate.cuh"
#include "arch/half.cuh"
#include "matmul/tile.cuh"

namespace kiln::gpu {

// Of the scaled x, and the most that a scaled result can be.
constexpr float kPackedLength = 0x1p15F;

// What x is divided by. The squares are those of x before the norm's `factor`.
KILN_INLINE float unit_by_length(float squares, float factor) {
  const float length = sqrtf(squares) * factor;
  return (length < 0x1p-50F ? 0x1p-50F : length) * (1 / kPackedLength);
}

KILN_INLINE float unit_of_results(const Product& p, float unit_of_x) {
  return p.row_lengths * kPackedLength * unit_of_x * unit_of_x;
}

// The top rows have the results, and `units_of_x` is in shared memory. A lane has one row of two tokens. It trades one
// token for the other's neighbouring row, which is half a warp away.
template <int Tiles, int Columns>
KILN_INLINE void write_packed(const SumTile<Tiles, Columns>& sums, const Product& p, const PackedY& y, u32 units_of_x,
                              int first_tile, int first_position, int tokens) {
  static_assert(row_at_position(1) == 2 && row_at_position(4) == 1);
  const int lane = kept(threadIdx.x) % kWarpSize;  // anew, for registers
  const bool second = lane >= 16;
  const int token = 2 * (lane % 4) + second;
  const float rest = __fdividef(1 / kPackedLength, p.row_lengths);
  const u32 own_units = kept(units_of_x + 8 * (lane % 4));
  u32 offsets[Tiles];
  KILN_UNROLL
  for (int r = 0; r < Tiles; r++)
    offsets[r] = y.offset_of(first_position + token, 8 * (first_tile + r) + lane / 4 % 4 * 2);
  KILN_UNROLL
  for (int n = 0; n < Columns; n++) {
    const float2 units = in_shared<float2>(own_units + 32 * n);
    const float inverses[2] = {fast_reciprocal(units.x), fast_reciprocal(units.y)};
    KILN_UNROLL
    for (int r = 0; r < Tiles; r++) {
      const auto result = [&](int e) {  // over unit_of_results(), in steps that stay within f32's range
        return sums[r][n][e] * inverses[e] * (inverses[e] * rest);
      };
      const u32 pair = pack_halves(result(0), result(1));
      const u32 word = __byte_perm(pair, __shfl_xor_sync(kAllLanes, pair, 16), second ? 0x3276 : 0x5410);
      if (8 * n + token < tokens && first_tile + r < p.tiles)
        reinterpret_cast<u32*>(y.image + offsets[r])[8 * n * PackedY::kRowBytes / sizeof(u32)] = word;
    }
  }
}

}  // namespace kiln::gpu
