// The sum of each row.
#pragma once

#include "tile/arguments.cuh"

namespace kiln::gpu::view {

struct SumArguments {
  int rows, length;
  float factor;
  Operand y, x;
};

constexpr GeneralKernel kSumRows{"sums of rows", "sum_rows<Access::any>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "tile/team.cuh"

namespace kiln::gpu::view {

template <Access A>
KILN_INLINE void run_sum_rows(const SumArguments& args) {
  allow_next_kernel();
  const bool inside = team_row() < args.rows;
  const Row x = args.x.row(team_row(), inside ? args.length : 0), y = args.y.row(team_row(), inside ? 1 : 0);
  wait_for_previous_kernel();

  float sum = 0;
  each_value<A>(x.length, hold_row<A>(x), [&](float value) { sum += value; });
  store_one(y, threadIdx.x, team_sum<0>(sum) * args.factor);
}

template <Access A>
__global__ void __launch_bounds__(kMaxTeam) sum_rows(const SumArguments args) {
  run_sum_rows<A>(args);
}

}  // namespace kiln::gpu::view
#endif
