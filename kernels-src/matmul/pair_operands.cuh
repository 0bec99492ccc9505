// The quick way from the sums of one token to y. The general epilogue's addresses, branches and loads would come after
// the last multiply, where they delay the next kernel by a microsecond. So all that a pair of rows needs is gathered in
// shared memory while the weights stream.
#pragma once

#include "arch/memory.cuh"
#include "matmul/activations.cuh"
#include "matmul/regular_results.cuh"

namespace kiln::gpu {

// For a quad's two rows of a regular product. What the product does not have is zero.
struct alignas(16) PairOperands {
  static constexpr int kFetchedWords = 8;

  float2 biases, residual, turn;
  u64 cell;

  u8* y;  // with cells, in the first
  int cell_bytes;
  bool gated, turns;

  // Where the word-th of the fetched words lies for a tile's pair-th pair, or null.
  static KILN_INLINE const void* source(const Product& p, int matrix, int slot, int tile, int pair, int word) {
    const int half = word % 2, row = first_row(p, tile, pair) + (p.gated ? 0 : half);
    const float* biases = half == 0 ? p.biases[0] : p.biases[1];
    if (word < 2) return biases ? biases + (i64{matrix} * p.rows + row) : nullptr;
    if (word < 4) return p.residual ? p.residual + (i64{slot} * p.y_stride + row) : nullptr;
    if (word < 6) return p.heads.turns ? &turn_of(p.heads, slot, row)->x + half : nullptr;
    return p.heads.cells ? reinterpret_cast<const int*>(p.heads.cells + slot) + half : nullptr;
  }

  // Sets the others.
  KILN_INLINE void aim(const Product& p, int slot, int tile, int pair) {
    const int row = first_row(p, tile, pair);
    y = reinterpret_cast<u8*>(p.y) + (p.heads.cells ? 2 * row : 4 * (i64{slot} * p.y_stride + row));
    cell_bytes = p.heads.cells ? 2 * p.y_stride : 0;
    gated = p.gated, turns = p.heads.turns != nullptr;
  }

  KILN_INLINE void write(const Product& p, float top, float bottom, bool stores) const {
    top += biases.x, bottom += biases.y;
    const float glu = apply_epilogue(p, apply_glu(p.glu, top, bottom));
    top = apply_epilogue(p, top) + residual.x, bottom = apply_epilogue(p, bottom) + residual.y;
    const float2 pair =
        turns ? make_float2(top * turn.x - bottom * turn.y, top * turn.y + bottom * turn.x) : make_float2(top, bottom);
    __builtin_assume(__isGlobal(y));
    if (stores && gated) *reinterpret_cast<float*>(y) = glu;
    if (stores && !gated && cell_bytes == 0) *reinterpret_cast<float2*>(y) = pair;
    if (stores && cell_bytes != 0 && cell < p.heads.cell_count)
      *reinterpret_cast<u32*>(y + u64{u32(cell)} * u32(cell_bytes)) = pack_halves(pair.x, pair.y);
  }

 private:
  static KILN_INLINE int first_row(const Product& p, int tile, int pair) {
    return p.gated ? 8 * tile + row_at_position(pair) : 16 * tile + 2 * pair;
  }
};

// A warp adds up and writes the tile whose sums lie at `tile`. The room of warps that the block lacks holds zeros, as
// does that of their squares. `like` has the norm.
KILN_INLINE void write_gathered(const Product& p, const Product& like, u32 squares, u32 tile, bool stores) {
  using L = VectorLayout;
  static_assert(L::kGatheredSumsBytes + 8 * sizeof(PairOperands) == L::kGatheredTileBytes);
  const auto total = [](u32 row) {
    const float4 parts = in_shared<float4>(row + 16 * lane_quarter());
    return lane_sum<4>((parts.x + parts.y) + (parts.z + parts.w));
  };
  const PairOperands operands =
      in_shared<PairOperands>(tile + L::kGatheredSumsBytes + lane_row() * sizeof(PairOperands));
  const u32 top = tile + 2 * lane_row() * 4 * L::kGatheredStride;
  const float of_norm = norm_factor(like, total(squares)), factor = like.norm.weight ? of_norm : 1;
  operands.write(p, total(top) * factor, total(top + 4 * L::kGatheredStride) * factor, stores && lane_quarter() == 0);
}

}  // namespace kiln::gpu
