// A bare norm of f32 rows that are too long for the registers, such as the groups of an image. A block takes a row, and
// reads it once for each pass, with many loads in flight.
#pragma once

#include "reduce/norm.cuh"

namespace kiln::gpu::view {

constexpr GeneralKernel kLongNorm{"norm of long rows", "normalize_long<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
namespace kiln::gpu::view {

template <int = 0>
__global__ void __launch_bounds__(kMaxTeam, 1) normalize_long(const NormArguments args) {
  constexpr int kBatch = 5;
  allow_next_kernel();
  const Row x = args.x.row(blockIdx.x, args.length), y = args.y.row(blockIdx.x, args.length);
  const auto pass = [&](const auto& visit) {
#pragma unroll 1
    for (int first = 0; place_of_vec4(first).column < args.length; first += kBatch) {
      Vec4 values[kBatch];
      KILN_UNROLL
      for (int i = 0; i < kBatch; i++) values[i] = load<Access::f32>(x, place_of_vec4(first + i).column);
      KILN_UNROLL
      for (int i = 0; i < kBatch; i++) {
        if (const int column = place_of_vec4(first + i).column; column < args.length) visit(column, values[i].at);
      }
    }
  };
  wait_for_previous_kernel();

  float mean = 0, squares = 0;
  if (args.statistic == Statistic::variance) {
    pass([&](int, const float(&v)[4]) { mean += (v[0] + v[1]) + (v[2] + v[3]); });
    mean = team_sum<0>(mean) / args.length;
  }
  pass([&](int, const float(&v)[4]) {
    KILN_UNROLL
    for (const float value : v) squares += (value - mean) * (value - mean);
  });
  const float factor = norm_factor(args, team_sum<1>(squares));
  pass([&](int column, const float(&v)[4]) {
    store<Access::f32>(y, column, make_vec4([&](int i) { return (v[i] - mean) * factor; }));
  });
}

}  // namespace kiln::gpu::view
#endif
