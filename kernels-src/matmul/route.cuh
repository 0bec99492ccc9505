// Sorts a product's slots by expert, in one block. The order among experts and within each varies from run to run,
// which no result shows: a slot's sums do not depend on its neighbours.
#pragma once

#include "arch/memory.cuh"
#include "kiln/pdl.cuh"
#include "matmul/arguments.cuh"
#include "matmul/layouts.cuh"

namespace kiln::gpu {

KILN_INLINE void run_route_slots(const Product& p, const Packed& packed, int batch_tokens) {
  static_assert(sizeof(RouteLayout) == KILN_SHARED_BYTES);
  RouteLayout& shared = *reinterpret_cast<RouteLayout*>(dynamic_shared());
  const auto matrix_of = [&](int slot) { return u32(p.experts[slot]) < u32(p.matrices) ? p.experts[slot] : 0; };

  allow_next_kernel();
  for (int matrix = threadIdx.x; matrix < p.matrices; matrix += blockDim.x) shared.starts[matrix] = 0;
  if (threadIdx.x == 0) shared.positions = shared.batches = 0;
  __syncthreads();
  wait_for_previous_kernel();

  for (int slot = threadIdx.x; slot < p.slots; slot += blockDim.x) {
    if (!p.is_skipped(slot)) atomicAdd(&shared.starts[matrix_of(slot)], 1);
  }
  __syncthreads();

  for (int matrix = threadIdx.x; matrix < p.matrices; matrix += blockDim.x) {
    const int count = shared.starts[matrix], start = atomicAdd(&shared.positions, round_up(count, 8));
    Batch* batch = packed.batches + atomicAdd(&shared.batches, ceil_div(count, batch_tokens));
    for (int done = 0; done < count; done += batch_tokens)
      *batch++ = {matrix, start + done, min(batch_tokens, count - done)};
    shared.starts[matrix] = start;
  }
  __syncthreads();

  if (threadIdx.x == 0) *packed.batch_count = shared.batches;
  for (int slot = threadIdx.x; slot < p.slots; slot += blockDim.x) {
    packed.position_of_slot[slot] = p.is_skipped(slot) ? -1 : atomicAdd(&shared.starts[matrix_of(slot)], 1);
  }
}

__global__ void __launch_bounds__(1024) route_slots(const Product p, const Packed packed, int batch_tokens) {
  run_route_slots(p, packed, batch_tokens);
}

}  // namespace kiln::gpu
