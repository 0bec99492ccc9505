// The second kernel of the chunked form (see chunk.cuh). A warp keeps 16 rows of a state as sums of mma, and works on
// the transposes of the formulas, so that what it computes is always the next product's operand A. The grid is (tile of
// rows, head, sequence).
#pragma once

#include "recurrent/chunk.cuh"

namespace kiln::gpu::view {

template <Chunking Kind>
class ChunkWarp {
  using L = ChunkLayout;
  static constexpr bool kByColumn = Kind == Chunking::delta_by_column, kDelta = Kind != Chunking::mamba;
  static constexpr int kKeyBytes = L{Kind}.key_bytes(), kFragments = L::kColumns / 8;
  using Tokens = float[L::kTokens / 8][4];  // 16 rows by a chunk's tokens

 public:
  KILN_INLINE explicit ChunkWarp(const RecurrenceArguments& a)
      : a_(a), row_(blockIdx.x * L::kBlockRows + threadIdx.x / kWarpSize * 16 + chunk_lane() / 4) {}

  [[nodiscard]] KILN_INLINE bool has_rows() const { return row_ - chunk_lane() / 4 < a_.v.sizes[0]; }

  KILN_INLINE void load_state() {
    each_state_pair(const_cast<float*>(a_.states.first(blockIdx.z)), [](float* own, float2* at, bool exists) {
      const float2 pair = exists ? *at : float2{};
      own[0] = pair.x, own[1] = pair.y;
    });
  }

  KILN_INLINE void store_state() {
    each_state_pair(a_.states.snapshot(blockIdx.z, a_.states.snapshots - 1), [](float* own, float2* at, bool exists) {
      if (exists) *at = {own[0], own[1]};
    });
  }

  KILN_INLINE void fetch_values(int chunk) {
    each_token(a_.v, chunk, [&](int i, const float* at, bool exists) { values_[i / 4][i % 4] = exists ? *at : 0; });
  }

  KILN_INLINE void run(const u8* stage, int chunk) {
    const u32 keys = shared_address(stage), squares = keys + kKeyBytes;
    const float* factors = reinterpret_cast<const float*>(stage + kKeyBytes + 2 * L::kSquareBytes);
    Tokens u, y = {}, known = {};
    KILN_UNROLL
    for (int i = 0; i < 16; i++) u[i / 4][i % 4] = values_[i / 4][i % 4];
    fetch_values(chunk + 1);

    KILN_UNROLL
    for (int across = 0; across < kFragments / 2; across++) {
      const SplitSquare m = SplitSquare::of(state_[2 * across], state_[2 * across + 1]);
      KILN_UNROLL
      for (int n = 0; n < 2; n++) {
        if (kDelta)
          multiply_split(known[2 * n], known[2 * n + 1], m, SplitSquare::in_tile<As::b_rows>(keys, n, across));
        multiply_split(y[2 * n], y[2 * n + 1], m, SplitSquare::in_tile<As::b_rows>(keys + L::kTileBytes, n, across));
      }
    }
    if (!kByColumn) scale_columns(y, factors);
    if constexpr (kDelta) {
      if (!kByColumn) scale_columns(known, factors);
      KILN_UNROLL
      for (int i = 0; i < 16; i++) known[i / 4][i % 4] = u[i / 4][i % 4] - known[i / 4][i % 4], u[i / 4][i % 4] = 0;
      add_triangle(u, known, squares + L::kSquareBytes);
    }
    add_triangle(y, u, squares);

    if constexpr (kByColumn) {
      scale_columns(state_, factors);
    } else {
      scale_columns(u, factors + L::kTokens);
      KILN_UNROLL
      for (int i = 0; i < 4 * kFragments; i++) state_[i / 4][i % 4] *= factors[L::kTokens - 1];
    }
    KILN_UNROLL
    for (int down = 0; down < 2; down++) {
      const SplitSquare a = SplitSquare::of(u[2 * down], u[2 * down + 1]);
      KILN_UNROLL
      for (int across = 0; across < kFragments / 2; across++) {
        multiply_split(state_[2 * across], state_[2 * across + 1], a,
                       SplitSquare::in_tile<As::b_columns>(keys + (kByColumn ? 2 * L::kTileBytes : 0), down, across));
      }
    }
    each_token(a_.y, chunk, [&](int i, float* at, bool exists) {
      if (exists) *at = y[i / 4][i % 4] * a_.scale;
    });
  }

 private:
  static KILN_INLINE int own_column() { return chunk_lane() % 4 * 2; }

  template <int Fragments>
  static KILN_INLINE void scale_columns(float (&sums)[Fragments][4], const float* factors) {
    KILN_UNROLL
    for (int n = 0; n < Fragments; n++) {
      const float2 f = reinterpret_cast<const float2&>(factors[8 * n + own_column()]);
      sums[n][0] *= f.x, sums[n][1] *= f.y, sums[n][2] *= f.x, sums[n][3] *= f.y;
    }
  }

  // sums += x S', for a square S that has only zeros above its diagonal.
  static KILN_INLINE void add_triangle(Tokens& sums, const Tokens& x, u32 square) {
    KILN_UNROLL
    for (int across = 0; across < 2; across++) {
      const SplitSquare a = SplitSquare::of(x[2 * across], x[2 * across + 1]);
      KILN_UNROLL
      for (int down = across; down < 2; down++)
        multiply_split(sums[2 * down], sums[2 * down + 1], a, SplitSquare::in_square(square, down, across));
    }
  }

  template <class Visit>
  KILN_INLINE void each_state_pair(float* state, const Visit& visit) {
    const int rows = a_.v.sizes[0], columns = a_.k.sizes[0];
    KILN_UNROLL
    for (int half = 0; half < 2; half++) {
      float2* row = reinterpret_cast<float2*>(state + (blockIdx.y * rows + row_ + 8 * half) * columns + own_column());
      KILN_UNROLL
      for (int n = 0; n < kFragments; n++)
        visit(&state_[n][2 * half], row + 4 * n, row_ + 8 * half < rows && 8 * n < columns);
    }
  }

  // The tensor's rows have no gaps.
  template <class Visit>
  KILN_INLINE void each_token(const Strided& tensor, int chunk, const Visit& visit) const {
    const int first = chunk * L::kTokens + own_column(), left = tensor.sizes[2] - first;
    float* const start = reinterpret_cast<float*>(tensor.row(blockIdx.y, first, blockIdx.z).data) + row_;
    const i64 stride = tensor.strides[2] / 4;
    const auto all = [&](const auto& exists) {
      float* at = start;
      KILN_UNROLL
      for (int i = 0; i < 16; i++) {
        const int n = i / 4, odd = i / 2 % 2, half = i % 2;
        visit(4 * n + 2 * half + odd, at + 8 * half, exists(8 * n + odd, 8 * half));
        if (half == 1) at += odd == 0 ? stride : 7 * stride;
      }
    };
    if ((chunk + 1) * L::kTokens <= tensor.sizes[2] && tensor.sizes[0] % 16 == 0) {
      all([](int, int) { return true; });
    } else {
      all([&](int token, int down) { return token < left && row_ + down < tensor.sizes[0]; });
    }
  }

  const RecurrenceArguments& a_;
  int row_;
  float state_[kFragments][4];
  Tokens values_;  // of the next chunk
};

template <int Bytes>
KILN_INLINE void copy_record(u8* to, const u8* from) {
  constexpr int kRound = ChunkLayout::kThreads * 16;
  KILN_UNROLL
  for (int at = 0; at < Bytes; at += kRound) {
    if (at + kRound <= Bytes || at + threadIdx.x * 16 < Bytes)
      start_copy(to + at + threadIdx.x * 16, from + at + threadIdx.x * 16);
  }
}

template <Chunking Kind, int Stages>
__global__ void __launch_bounds__(ChunkLayout::kThreads, 2) scan_chunks(const ChunkArguments c) {
  constexpr ChunkLayout kLayout{Kind};
  constexpr int kKeyBytes = kLayout.key_bytes(), kHeadBytes = ChunkLayout::kHeadBytes,
                kStageBytes = kLayout.stage_bytes();
  static_assert(Stages * kStageBytes == KILN_SHARED_BYTES);
  allow_next_kernel();
  const RecurrenceArguments& a = c.recurrence;
  const u32 head = blockIdx.z * gridDim.y + blockIdx.y;
  const u32 key_head =
      kLayout.by_column()
          ? head
          : blockIdx.z * a.key_heads + (Kind == Chunking::mamba ? blockIdx.y / a.group : blockIdx.y % a.key_heads);
  const auto stage = [&](int chunk) { return dynamic_shared() + chunk % Stages * kStageBytes; };
  const auto fetch = [&](int chunk) {
    copy_record<kKeyBytes>(stage(chunk), c.keys + (u64{key_head} * c.chunks + chunk) * kKeyBytes);
    copy_record<kHeadBytes>(stage(chunk) + kKeyBytes, c.heads + (u64{head} * c.chunks + chunk) * kHeadBytes);
    commit_copies();
  };
  ChunkWarp<Kind> warp(a);
  wait_for_previous_kernel();

  if (Stages > 1) fetch(0);
  warp.fetch_values(0);
  warp.load_state();
#pragma unroll 1
  for (int chunk = 0; chunk < c.chunks; chunk++) {
    if (Stages == 1) __syncthreads(), fetch(chunk);
    wait_for_copies<0>();
    __syncthreads();
    if (Stages > 1 && chunk + 1 < c.chunks) fetch(chunk + 1);
    if (warp.has_rows()) warp.run(stage(chunk), chunk);
  }
  warp.store_state();
}

}  // namespace kiln::gpu::view
