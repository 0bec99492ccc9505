// What the emitter compiles into an element-wise kernel, and what stays a launch argument.
//
// All tensors share one nest of dimensions, innermost first, and each has a stride for each dimension. Repeating,
// permuting and reshaping are all just such strides.
#pragma once

#include "map/box.cuh"
#include "tile/arguments.cuh"

namespace kiln::gpu::view {

constexpr int kMapThreads = 128;

// How a thread gets at the neighbouring elements that it takes of one tensor. Records store these numbers.
enum class Reach : u8 {
  flat,       // one vector, in a tensor that has no gaps and needs no coordinates
  vector,     // one vector
  broadcast,  // one element that stands for all
  strided,    // one element after another, along the innermost dimension
  two_rows,   // the same, but they may cross the end of a row, once
  scattered,  // each element by its own coordinates, since the rows are short
  staged,     // through shared memory, since the tensor is permuted
};

struct MapView {
  Element element;
  Reach reach;
  u8 dimensions;  // a bit for each whose stride is not 0
};

struct MapShape {
  int rank;
  int width;    // the neighbouring elements that a thread takes at a time
  int repeats;  // how many times it does so, without a box
  BoxShape box;
};

struct MapExtent {
  u32 elements;
  BoxExtent box;
};

}  // namespace kiln::gpu::view
