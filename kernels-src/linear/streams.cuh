// Hyper-connections: a model's residual is several streams, which are mixed before and after each layer.
#pragma once

#include "tile/strided.cuh"

namespace kiln::gpu::view {

constexpr int kStreamThreads = 256;

// In the next two, a thread takes one column of one token.
struct MergeArguments {
  Strided y, x, weights;
  Radix blocks_of_a_token;
  float scale;
  bool gated;
};

struct SpreadArguments {
  Strided y, x, streams, gains, mixing;
  Radix blocks_of_a_token;
};

struct BalanceArguments {
  static constexpr int kStreams = 4;

  Strided y, logits, scale, bias;
  float epsilon;
  int rounds;
};

constexpr GeneralKernel kMergeStreams{"merge of streams", "merge_streams<>"};
constexpr GeneralKernel kSpreadToStreams{"spread to streams", "spread_to_streams<>"};
constexpr GeneralKernel kBalanceMixing{"balanced mixing of streams", "balance_mixing<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "arch/memory.cuh"
#include "tile/math.cuh"
#include "tile/team.cuh"

namespace kiln::gpu::view {

// Four neighbours of a row, with zeros past its end.
KILN_INLINE Vec4 four_from(const Row& row, int first) {
  const float4 v = load_four(row, first);
  return {{v.x, v.y, v.z, v.w}};
}

// A column of four streams, with zeros past the last.
KILN_INLINE Vec4 four_streams(const Strided& x, int column, int first, int token) {
  return make_vec4([&](int i) { return first + i < x.sizes[1] ? x.at(column, first + i, token) : 0; });
}

template <int = 0>
__global__ void __launch_bounds__(kStreamThreads) merge_streams(const MergeArguments a) {
  allow_next_kernel();
  const int token = a.blocks_of_a_token.outer(blockIdx.x);
  const int column = a.blocks_of_a_token.inner(blockIdx.x) * blockDim.x + threadIdx.x;
  wait_for_previous_kernel();
  if (column >= a.y.sizes[0]) return;
  float sum = 0;
#pragma unroll 1
  for (int first = 0; first < a.x.sizes[1]; first += 4) {
    const Vec4 x = four_streams(a.x, column, first, token);
    const Vec4 w = a.gated ? four_streams(a.weights, column, first, token) : four_from(a.weights.row(token), first);
    KILN_UNROLL
    for (int i = 0; i < 4; i++) sum += a.gated ? gated(x.at[i], w.at[i]) : x.at[i] * w.at[i];
  }
  a.y.at(column, token) = sum * a.scale;
}

// Every model has up to four streams. Then all addresses are known before the wait, and all loads start together.
KILN_INLINE void spread_to_four(const SpreadArguments& a, int column, int token) {
  const int streams = column < a.y.sizes[0] ? a.y.sizes[1] : 0;
  const bool mixes = a.mixing.data != nullptr;
  const float *own[4], *gain[4], *shares[4];
  float* y[4];
  KILN_UNROLL
  for (int i = 0; i < 4; i++) {
    own[i] = opaque(&a.streams.at(column, i, token)), gain[i] = opaque(&a.gains.at(i, token));
    shares[i] = opaque(&a.mixing.at(0, i, token)), y[i] = opaque(&a.y.at(column, i, token));
  }
  const float* const input = opaque(&a.x.at(column, token));
  wait_for_previous_kernel();

  const float x = streams > 0 ? *input : 0;
  const Vec4 old = make_vec4([&](int i) { return i < streams ? *own[i] : 0; });
  const Vec4 gains = make_vec4([&](int i) { return i < streams ? *gain[i] : 0; });
  Vec4 sums = old;
  if (mixes) {
    sums = {};
    KILN_UNROLL
    for (int i = 0; i < 16; i++) {
      const int from = i / 4, to = i % 4;
      sums.at[to] += old.at[from] * (from < streams && to < streams ? shares[from][to * (a.mixing.strides[0] / 4)] : 0);
    }
  }
  KILN_UNROLL
  for (int i = 0; i < 4; i++) {
    if (i < streams) *y[i] = fmaf(x, gains.at[i], sums.at[i]);
  }
}

template <int = 0>
__global__ void __launch_bounds__(kStreamThreads, 2) spread_to_streams(const SpreadArguments a) {
  allow_next_kernel();
  const int token = a.blocks_of_a_token.outer(blockIdx.x), streams = a.y.sizes[1];
  const int column = a.blocks_of_a_token.inner(blockIdx.x) * blockDim.x + threadIdx.x;
  if (streams <= 4) return spread_to_four(a, column, token);
  wait_for_previous_kernel();
  if (column >= a.y.sizes[0]) return;
  const float x = a.x.at(column, token);
#pragma unroll 1
  for (int first = 0; first < streams; first += 4) {
    const Vec4 gains = four_from(a.gains.row(token), first);
    Vec4 sums = a.mixing.data == nullptr ? four_streams(a.streams, column, first, token) : Vec4{};
#pragma unroll 1
    for (int from = 0; from < a.mixing.sizes[1]; from += 4) {
      const Vec4 old = four_streams(a.streams, column, from, token);
      KILN_UNROLL
      for (int j = 0; j < 4; j++) {
        const Vec4 shares = four_from(a.mixing.row(from + j, token), from + j < streams ? first : streams);
        KILN_UNROLL
        for (int i = 0; i < 4; i++) sums.at[i] += old.at[j] * shares.at[i];
      }
    }
    KILN_UNROLL
    for (int i = 0; i < 4; i++) {
      if (first + i < streams) a.y.at(column, first + i, token) = fmaf(x, gains.at[i], sums.at[i]);
    }
  }
}

// Divides each row of the matrix, or each column, by its sum plus epsilon.
template <bool Rows, int Side>
KILN_INLINE void normalize_lines(float (&m)[Side][Side], float epsilon) {
  KILN_UNROLL
  for (int line = 0; line < Side; line++) {
    float sum = epsilon;
    KILN_UNROLL
    for (int i = 0; i < Side; i++) sum += Rows ? m[line][i] : m[i][line];
    const float factor = fast_reciprocal(sum);
    KILN_UNROLL
    for (int i = 0; i < Side; i++) (Rows ? m[line][i] : m[i][line]) *= factor;
  }
}

// Sinkhorn's iteration, with a thread for each token.
template <int = 0>
__global__ void __launch_bounds__(kWarpSize) balance_mixing(const BalanceArguments a) {
  constexpr int kSide = BalanceArguments::kStreams;
  allow_next_kernel();
  const int token = blockIdx.x * blockDim.x + threadIdx.x;
  wait_for_previous_kernel();
  if (token >= a.y.sizes[2]) return;
  float m[kSide][kSide];
  KILN_UNROLL
  for (int i = 0; i < kSide * kSide; i++)
    m[i / kSide][i % kSide] = fmaf(a.logits.at(i, token), a.scale.at(0), a.bias.at(i));
  KILN_UNROLL
  for (auto& row : m) {
    const float greatest = fmaxf(fmaxf(row[0], row[1]), fmaxf(row[2], row[3]));
    KILN_UNROLL
    for (float& value : row) value = fast_exp(value - greatest);
  }
  normalize_lines<true>(m, 0);
  KILN_UNROLL
  for (int i = 0; i < kSide * kSide; i++) m[i / kSide][i % kSide] += a.epsilon;
#pragma unroll 1
  for (int round = 1;; round++) {
    normalize_lines<false>(m, a.epsilon);
    if (round >= a.rounds) break;
    normalize_lines<true>(m, a.epsilon);
  }
  KILN_UNROLL
  for (int i = 0; i < kSide * kSide; i++) a.y.at(i % kSide, i / kSide, token) = m[i / kSide][i % kSide];
}

}  // namespace kiln::gpu::view
#endif
