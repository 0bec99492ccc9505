// What the emitter compiles into an element-wise kernel, and what stays a launch argument.
//
// All tensors share one nest of dimensions, innermost first, and each has a stride for each dimension. Repeating,
// permuting and reshaping are all just such strides.
#pragma once

#include "tile/arguments.cuh"

namespace kiln::gpu::view {

constexpr int kMapThreads = 128;
constexpr int kMapTileThreads = 256;

// How a thread gets at the neighbouring elements that it takes of one tensor. Records store these numbers.
enum class Reach : u8 {
  flat,           // one vector, in a tensor that has no gaps and needs no coordinates
  vector,         // one vector
  broadcast,      // one element that stands for all
  strided,        // one element after another, along the innermost dimension
  two_rows,       // the same, but they may cross the end of a row, once
  scattered,      // each element by its own coordinates, since the rows are short
  staged,         // through shared memory, since the tensor is transposed
  staged_vector,  // the same, and read in vectors
};

KILN_INLINE constexpr bool is_staged(Reach reach) { return reach >= Reach::staged; }

struct MapView {
  Element element;
  Reach reach;
  u8 dimensions;  // a bit for each whose stride is not 0
};

// With a transposed input, the result is seen as a matrix: its dimensions before `split` make a row. A block takes a
// tile of that. Without one, all this is 0.
struct MapTile {
  int split;
  int columns, rows;
  int band;  // the rows that are staged together, column by column, since they lie together in the input
  // Where rows are no whole vectors, each row of a tile starts at the next element whose number is a multiple of this.
  int alignment;

  [[nodiscard]] KILN_INLINE constexpr int staged_columns() const { return columns + alignment - 1; }
  // The padding lets a warp write down the columns without bank conflicts.
  [[nodiscard]] KILN_INLINE constexpr int pitch() const {
    return (band < kWarpSize ? round_up(staged_columns(), kWarpSize) + kWarpSize / band : staged_columns()) | 1;
  }
  [[nodiscard]] KILN_INLINE constexpr int staged_bytes() const { return rows * pitch() * 4; }
};

struct MapShape {
  int rank;
  int width;  // the neighbouring elements that a thread takes at a time
  MapTile tile;

  // How many times a thread takes `width` elements: enough to keep memory busy, while the registers last.
  [[nodiscard]] KILN_INLINE constexpr int repeats(int inputs) const {
    return greater((inputs > 4 ? 4 : greater(8, 2 * width)) / width, 1);
  }
};

struct MapExtent {
  u32 elements;
  u32 columns, rows;
  Radix tiles_of_a_row;  // splits a block's number
};

}  // namespace kiln::gpu::view
