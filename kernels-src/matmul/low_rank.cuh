// The second half of a LoRA: many rows, each with a few floats. A thread takes one row through a few tokens.
#pragma once

#include "tile/arguments.cuh"

namespace kiln::gpu::view {

struct LowRankArguments {
  static constexpr int kMostParts = 3, kTokens = 8;

  struct Part {
    float* y;           // [token][row]
    const float* x;     // [token][column]
    u8* weights;        // [row][column]
    const float* bias;  // [row], or null
    Element element;    // of the weights
    float scale;
    int rows, columns;  // the second is a multiple of 4
    int first_block;
  } parts[kMostParts];
  int tokens;
};

// The grid is (blocks of rows of each part, groups of tokens).
constexpr GeneralKernel kLowRank{"second half of a LoRA", "low_rank"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "arch/memory.cuh"
#include "kiln/pdl.cuh"
#include "tile/vec4.cuh"

namespace kiln::gpu::view {

__global__ void __launch_bounds__(kRowThreads, kRowBlocks) low_rank(const KILN_GRID_CONSTANT LowRankArguments a) {
  constexpr int kTokens = LowRankArguments::kTokens, kAtOnce = 4;
  allow_next_kernel();
  const LowRankArguments::Part& part =
      a.parts[(blockIdx.x >= a.parts[1].first_block) + (blockIdx.x >= a.parts[2].first_block)];
  const int row = (blockIdx.x - part.first_block) * kRowThreads + threadIdx.x;
  const int first = blockIdx.y * kTokens, tokens = min(a.tokens - first, kTokens);
  const int row_bytes = part.columns * (part.element == Element::f32 ? 4 : 2);
  const Row weights{part.weights + i64{min(row, part.rows - 1)} * row_bytes, 0, part.columns, part.element, true};
#if KILN_PDL
#pragma unroll 1
  for (int at = 0; at < row_bytes; at += kCacheLine) prefetch_line(weights.data + at);
#endif
  wait_for_previous_kernel();
  if (row >= part.rows) return;

  const float bias = part.bias != nullptr ? part.bias[row] : 0;
  float sums[kTokens] = {};
#pragma unroll 1
  for (int column = 0; column < part.columns; column += 4 * kAtOnce) {
    Vec4 w[kAtOnce];
    KILN_UNROLL
    for (int i = 0; i < kAtOnce; i++) w[i] = fetch<Access::wide>(weights, column + 4 * i);
    KILN_UNROLL
    for (int t = 0; t < kTokens; t++) {
      if (t > 0 && t >= tokens) break;
      const float4* x = reinterpret_cast<const float4*>(part.x + i64{first + t} * part.columns + column);
      float4 v[kAtOnce];
      KILN_UNROLL
      for (int i = 0; i < kAtOnce; i++) v[i] = column + 4 * i < part.columns ? x[i] : float4{};
      KILN_UNROLL
      for (int i = 0; i < kAtOnce; i++) {
        if (t == 0) w[i] = widen<Access::wide>(weights, w[i]);
        sums[t] = fmaf(w[i].at[0], v[i].x,
                       fmaf(w[i].at[1], v[i].y, fmaf(w[i].at[2], v[i].z, fmaf(w[i].at[3], v[i].w, sums[t]))));
      }
    }
  }
  KILN_UNROLL
  for (int t = 0; t < kTokens; t++) {
    if (t < tokens) part.y[i64{first + t} * part.rows + row] = fmaf(sums[t], part.scale, bias);
  }
}

}  // namespace kiln::gpu::view
#endif
