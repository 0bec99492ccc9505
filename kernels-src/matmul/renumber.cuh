// Numbers the experts that a routing uses from 0 on, in one block, so that copies of a few at a time can serve it.
#pragma once

#include "matmul/arguments.cuh"

namespace kiln::gpu {

struct RenumberArguments {
  static constexpr int kThreads = 1024;

  const int* experts;  // [slot]
  int* numbers;        // [matrix], for the kernel's own use
  int* used;           // [part][copy]: a matrix, or -1
  int* routings;       // [part][slot]: a copy, or what Product::experts has for a slot without one
  int slots, matrices, parts, copies;

  // With a copy for every matrix, a part has neighbouring ones, and can start when those have been uploaded.
  KILN_INLINE bool keeps_numbers() const { return parts * copies >= matrices; }
};

#ifdef __CUDACC__
// The order of the numbers varies from run to run, which no result shows.
__global__ void __launch_bounds__(RenumberArguments::kThreads) renumber_experts(const RenumberArguments job) {
  constexpr int kUnused = -1, kClaimed = -2;
  __shared__ int count;
  const auto for_each = [](int end, const auto& step) {
    for (int i = threadIdx.x; i < end; i += RenumberArguments::kThreads) step(i);
    __syncthreads();
  };
  if (threadIdx.x == 0) count = 0;
  for_each(job.parts * job.copies, [&](int number) { job.used[number] = -1; });
  for_each(job.matrices, [&](int matrix) { job.numbers[matrix] = kUnused; });
  for_each(job.slots, [&](int slot) {
    const int matrix = job.experts[slot];
    if (u32(matrix) >= u32(job.matrices) || atomicCAS(job.numbers + matrix, kUnused, kClaimed) != kUnused) return;
    const int number = job.keeps_numbers() ? matrix : atomicAdd(&count, 1);
    job.numbers[matrix] = number;
    job.used[number] = matrix;
  });
  for_each(job.slots, [&](int slot) {
    const int matrix = job.experts[slot];
    const int unknown = matrix == Product::kNoExpert ? matrix : job.copies;  // the first part writes zeros or NaN
    const int number = u32(matrix) < u32(job.matrices) ? job.numbers[matrix] : -1;
    for (int part = 0; part < job.parts; part++) {
      const int copy = number - part * job.copies;
      job.routings[i64{part} * job.slots + slot] = u32(copy) < u32(job.copies) ? copy
                                                   : number < 0 && part == 0   ? unknown
                                                                               : Product::kOtherPart;
    }
  });
}
#endif

}  // namespace kiln::gpu
