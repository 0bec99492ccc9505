// What the host and the strided products share.
#pragma once

#include "tile/operand.cuh"

namespace kiln::gpu::view {

constexpr int kRunLength = 8;
constexpr int kProductThreads = 256;
constexpr int kDotRows = 4;
constexpr int kDotVectors = 4;

// What any view of whole blocks in an aligned buffer is aligned to.
KILN_INLINE constexpr int block_alignment(int block_bytes) {
  return block_bytes % 4 == 0 ? 4 : block_bytes % 2 == 0 ? 2 : 1;
}

// All the vectors that meet one matrix are numbered together, whichever dimension they come from. So query heads that
// share a KV head read it once.
struct ProductArguments {
  int rows, columns, vectors;
  Radix vector_blocks, row_blocks;  // a block's number is (matrix, block of rows, block of vectors)
  i64 row_stride;
  Operand a;     // by matrix
  Operand x, y;  // by matrix * vectors + vector
};

// The sums that the warps of a block pass to its first thread.
struct DotShared {
  float sums[kProductThreads / kWarpSize][kDotVectors][kDotRows];
};

// A block makes Side rows by Side vectors, Depth columns a step. Each working warp makes WarpRows by WarpVectors.
template <int Side, int Depth, int WarpRows, int WarpVectors>
struct Tile {
  static constexpr int kSide = Side, kDepth = Depth, kWarpRows = WarpRows, kWarpVectors = WarpVectors;

  // One operand as f16. The padding puts eight neighbouring lines in different banks.
  struct Panel {
    alignas(16) u16 lines[Side][Depth + 8];
    float factors[Side];  // what each line's sums must be multiplied by before they are used again
  };
  struct Shared {
    Panel a, x;
  };
};

using LargeTile = Tile<128, 32, 64, 32>;
using SmallTile = Tile<32, 256, 16, 16>;  // for products that large tiles cannot spread over the GPU

}  // namespace kiln::gpu::view
