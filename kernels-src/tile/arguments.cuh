// What the host shares with the kernels that work row by row. In all of them, the blockDim.x threads of a team work on
// one row.
#pragma once

#include "tile/operand.cuh"

namespace kiln::gpu::view {

// A kernel that serves every model. Declaring one in its file, with two string literals, is all that it takes: the host
// finds the declarations in the embedded sources, and every warm-up builds them.
struct GeneralKernel {
  const char* name;
  const char* entry;
};

// An array that can be a kernel's parameter. The host pads an empty one to one item.
template <class T, int Count>
struct Array {
  T at[greater(Count, 1)];
};

constexpr int kRowThreads = 256;
// Told that so many blocks an SM are enough, the assembler spends registers on starting all loads at once.
constexpr int kRowBlocks = 4;

// For kernels that treat each element alone: a block takes a chunk of each of blockDim.y rows.
struct Chunks {
  int rows, length;
  Radix per_row;
};

// Chooses one of a table's rows for each row of the operation.
struct Lookup {
  i64 stride, count;
  Operand numbers;
};

// The fast kernels that reduce a row keep it in registers, this many vec4s a thread.
constexpr int kHeldVec4s = 4;
constexpr int kMaxTeam = 1024;
constexpr int kMaxHeavyTeam = 512;  // for kernels that may need more than 64 registers

}  // namespace kiln::gpu::view
