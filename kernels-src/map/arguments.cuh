// What the emitter compiles into an element-wise kernel, and what stays a launch argument.
//
// All tensors share one nest of dimensions, innermost first, and each has a stride for each dimension. Repeating,
// permuting and reshaping are all just such strides.
#pragma once

#include "tile/arguments.cuh"

namespace kiln::gpu::view {

constexpr int kMapThreads = 128;
constexpr int kMapTileThreads = 256, kMapTileElements = 4096;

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

struct MapShape {
  int rank;
  int width;  // the neighbouring elements that a thread takes at a time
  // With a transposed input, a block takes a tile: `inner` elements of the dimensions before `split`, by outer() of the
  // others. Without one, `split` is 0.
  int split, inner;

  [[nodiscard]] KILN_INLINE constexpr int outer() const { return kMapTileElements / inner; }
  // The padding lets a warp write a staged tile along its outer side without bank conflicts.
  [[nodiscard]] KILN_INLINE constexpr int pitch() const { return inner + greater(1, kWarpSize / outer()); }
  [[nodiscard]] KILN_INLINE constexpr int staged_floats() const { return outer() * pitch(); }

  // How many times a thread takes `width` elements: enough to keep memory busy, while the registers last.
  [[nodiscard]] KILN_INLINE constexpr int repeats(int inputs) const {
    return greater((inputs > 4 ? 4 : greater(8, 2 * width)) / width, 1);
  }
};

struct MapExtent {
  u32 elements;
  u32 inner, outer;   // the elements of the dimensions before `split`, and of the others
  Radix inner_tiles;  // splits a block's number
};

}  // namespace kiln::gpu::view
