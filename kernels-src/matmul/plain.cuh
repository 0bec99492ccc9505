// The product that needs nothing, not even shared memory: one warp for a tile and a slot.
#pragma once

#include "kiln/pdl.cuh"
#include "matmul/epilogue.cuh"
#include "matmul/math_float.cuh"

namespace kiln::gpu {

// The grid is (tiles / warps, slots), and a block is (32, warps).
template <class F>
__global__ void plain_matmul(const Product p) {
  const int tile = blockIdx.x * blockDim.y + threadIdx.y, slot = blockIdx.y;
  wait_for_previous_kernel();
  const int expert = p.experts ? p.experts[slot] : 0;
  const bool known = u32(expert) < u32(p.matrices);
  const float* x = p.x + i64{slot / p.slots_per_x} * p.x_stride;

  FloatMath<F, 1, 1> math;
  for (int span = 0; span < p.spans; span++) {
    Piece<F> pieces[1][2];
    load_tile<false>(pieces[0], p, known ? expert : 0, tile, span);
    const int first = (4 * span + lane_quarter()) * F::kPiece;
    math.add_quads(pieces, [&](int, int quad) { return load_quad(x, first + 4 * quad, p.columns, false); });
  }
  float sums[1][1][4];
  math.collect(sums);
  write_results(sums, p, known ? expert : 0, tile, {1, 1}, 1, [&](int) {
    return SlotInfo{known ? 1 : as_float(0x7fffffff), slot};
  });
}

}  // namespace kiln::gpu
