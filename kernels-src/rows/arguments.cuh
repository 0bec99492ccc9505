// What the host shares with the kernels that convert between floats and a format's blocks.
#pragma once

#include "tile/arguments.cuh"

namespace kiln::gpu::view {

// When quantising, so many lanes make a block.
constexpr int kBlockLanes = 4;

// Between floats and blocks. The lookup, if there is one, is into the blocks.
struct BlockArguments {
  Chunks chunks;
  Operand floats, blocks;
  Lookup lookup;
};

}  // namespace kiln::gpu::view
