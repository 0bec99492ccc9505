// The product that needs nothing, not even shared memory: one warp for a tile and a slot.
#pragma once

#include "kiln/pdl.cuh"
#include "matmul/epilogue.cuh"
#include "matmul/math_float.cuh"

namespace kiln::gpu {

// The grid is (tiles / warps, slots), and a block is (32, warps).
template <class F>
KILN_INLINE void run_plain_matmul(const Product& p) {
  const int tile = blockIdx.x * blockDim.y + threadIdx.y, slot = blockIdx.y;
  wait_for_previous_kernel();
  const Expert expert(p, slot);
  const float* x = x_of_slot(p, slot);

  FloatMath<F, 1, 1> math;
  for (int k_tile = 0; k_tile < p.k_tiles; k_tile++) {
    Piece<F> pieces[1][2];
    load_tile<false>(pieces[0], p, expert.matrix, tile, k_tile);
    const int first = (4 * k_tile + lane_quarter()) * F::kPiece;
    math.add_vec4s(pieces, [&](int, int vec4) { return load_vec4(x, first + 4 * vec4, p.columns); });
  }
  SumTile<1, 1> sums;
  math.collect(sums);
  write_one(sums, p, expert, tile, 1, slot);
}

template <class F>
__global__ void plain_matmul(const Product p) {
  run_plain_matmul<F>(p);
}

}  // namespace kiln::gpu
