// Where a recurrence finds each sequence's state, and where it leaves it.
#pragma once

#include "tile/strided.cuh"

namespace kiln::gpu::view {

// Strides count floats. A thread reads its part of a state before it writes that part, so `last` may be where the state
// was. It may not be where another sequence's was: rescue_states() has copied all that do not stay in place.
struct StateArguments {
  const float* table;
  const int* rows;  // null: a sequence's own number
  float* spare;     // null if nothing was copied
  float* last;
  i64 row_stride, spare_stride, sequence_stride, snapshot_stride;
  int row_count, size, snapshots;
  bool wide;  // every state is aligned to 16 bytes

  [[nodiscard]] KILN_INLINE const float* in_table(int sequence) const {
    return table + (rows != nullptr ? greater(0, lesser(rows[sequence], row_count - 1)) : sequence) * row_stride;
  }
  [[nodiscard]] KILN_INLINE const float* first(int sequence) const {
    const float* own = in_table(sequence);
    return spare != nullptr && own != snapshot(sequence, 0) ? spare + sequence * spare_stride : own;
  }
  // The state as it was so many tokens before the end.
  [[nodiscard]] KILN_INLINE float* snapshot(int sequence, int back) const {
    return last + sequence * sequence_stride + back * snapshot_stride;
  }
  [[nodiscard]] KILN_INLINE Row row(const float* start, int length, int step = 1) const {
    return {reinterpret_cast<u8*>(const_cast<float*>(start)), i64{4} * step, length, Element::f32,
            wide && step == 1 && length % 4 == 0};
  }
};

constexpr GeneralKernel kRescueStates{"copy of displaced states", "rescue_states<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
namespace kiln::gpu::view {

// The grid is (share of a state, sequence).
template <int = 0>
__global__ void __launch_bounds__(kRowThreads) rescue_states(const StateArguments a) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const Row from = a.row(a.in_table(blockIdx.y), a.size), to = a.row(a.first(blockIdx.y), a.size);
  if (from.data == to.data) return;
  for (int i = 4 * (blockIdx.x * blockDim.x + threadIdx.x); i < a.size; i += 4 * gridDim.x * blockDim.x)
    store_four(to, i, load_four(from, i));
}

}  // namespace kiln::gpu::view
#endif
