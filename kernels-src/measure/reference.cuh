#pragma once

#include "measure/arguments.cuh"

namespace kiln::measure {

// y = x W^T in f64. A block makes a square tile, and each of its 16 by 16 threads a 4 by 4 part of it.
__global__ void __launch_bounds__(block_threads) reference_matmul(const ReferenceArguments args) {
  constexpr int side = 16;
  constexpr int part = reference_tile / side;
  __shared__ double weights[side][reference_tile + 1];
  __shared__ double x[side][reference_tile + 1];

  const long long row_tiles = (args.rows + reference_tile - 1) / reference_tile;
  const long long first_row = blockIdx.x % row_tiles * reference_tile;
  const long long first_vector = blockIdx.x / row_tiles * reference_tile;
  const int across = threadIdx.x % side;
  const int down = threadIdx.x / side;

  double sums[part][part] = {};
  for (long long first_column = 0; first_column < args.columns; first_column += side) {
    const long long column = first_column + across;
    for (int line = down; line < reference_tile; line += side) {
      const long long row = first_row + line;
      const long long vector = first_vector + line;
      weights[across][line] = row < args.rows && column < args.columns ? args.weights[row * args.columns + column] : 0;
      x[across][line] = vector < args.vectors && column < args.columns ? args.x[args.places[vector].x + column] : 0;
    }
    __syncthreads();
    for (int k = 0; k < side; ++k) {
      for (int i = 0; i < part; ++i) {
        for (int j = 0; j < part; ++j) sums[i][j] += x[k][down + i * side] * weights[k][across + j * side];
      }
    }
    __syncthreads();
  }

  for (int i = 0; i < part; ++i) {
    for (int j = 0; j < part; ++j) {
      const long long vector = first_vector + down + i * side;
      const long long row = first_row + across + j * side;
      if (vector < args.vectors && row < args.rows) args.y[args.places[vector].y + row] = sums[i][j];
    }
  }
}

}  // namespace kiln::measure
