// The chunked form of the delta net and of Mamba 2. With d(t) the decay from a chunk's start through token t, and the
// tokens as rows, a chunk does
//
//   U = T (V - d K M')      T = (1 + A)^-1 diag(rate), where A[t][s] = rate(t) d(t) / d(s) k(t).k(s) for s < t
//   Y = d Q M' + P U        P[t][s] = d(t) / d(s) q(t).k(s) for s <= t
//   M = d(end) M + U' (d(end) / d) K
//
// and for Mamba, U = diag(step) V. T and P do not depend on M, so one kernel prepares them for all chunks at once, and
// a second goes through the chunks in order. Every operand is the sum of two bf16, and every product is three on the
// tensor cores, which keeps 16 bits and all of f32's range.
#pragma once

#include "recurrent/arguments.cuh"

namespace kiln::gpu::view {

enum class Chunking {
  delta,
  delta_by_column,  // with a gate for each column. The decays are then part of the keys' tiles, which has three
  mamba,
};

struct ChunkLayout {
  static constexpr int kTokens = 32, kColumns = 128;
  static constexpr int kWarps = 4, kThreads = kWarps * kWarpSize, kBlockRows = 16 * kWarps;
  static constexpr int kPlaneBytes = kTokens * kColumns * 2, kTileBytes = 2 * kPlaneBytes;
  // What a head has: P and T, each with its high and its low halves side by side, and then factors.
  static constexpr int kSquareBytes = kTokens * kTokens * 4, kHeadBytes = 2 * kSquareBytes + kColumns * 4;
  static constexpr int kPitch = kTokens + 4;  // floats, of a square in shared memory

  Chunking chunking;

  [[nodiscard]] constexpr bool by_column() const { return chunking == Chunking::delta_by_column; }
  // K and Q; or by column, d K, d Q and (d(end) / d) K.
  [[nodiscard]] constexpr int key_bytes() const { return (by_column() ? 3 : 2) * kTileBytes; }
  [[nodiscard]] constexpr int stage_bytes() const { return key_bytes() + kHeadBytes; }
  [[nodiscard]] constexpr int prepare_bytes() const { return key_bytes() + 2 * kTokens * kPitch * 4; }
};

// One pass over some chunks.
struct ChunkArguments {
  RecurrenceArguments recurrence;  // its last state goes to the oldest snapshot
  u8* keys;                        // [sequence][key head][chunk]
  u8* heads;                       // [sequence][head][chunk]
  int chunks;
};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "arch/bfloat.cuh"
#include "arch/matrix_load.cuh"
#include "attention/layout.cuh"

namespace kiln::gpu::view {

KILN_INLINE int chunk_lane() { return threadIdx.x % kWarpSize; }

// Two neighbouring values, each as a sum of two bf16.
struct SplitPair {
  u32 high, low;

  KILN_INLINE SplitPair(float a, float b)
      : high(pack_bfloats(a, b)), low(pack_bfloats(a - as_float(high << 16U), b - as_float(high & 0xffff0000U))) {}
};

// What a square in shared memory is to mma.
enum class As {
  a,
  b_rows,     // operand B, with a row for each column of the sums
  b_columns,  // operand B, with a column for each
};

// 16 by 16 values as an operand of mma.
struct SplitSquare {
  u32 high[4], low[4];

  // From two neighbouring fragments of sums, as operand A.
  static KILN_INLINE SplitSquare of(const float (&left)[4], const float (&right)[4]) {
    SplitSquare square;
    KILN_UNROLL
    for (int i = 0; i < 4; i++) {
      const float* from = (i < 2 ? left : right) + i % 2 * 2;
      const SplitPair pair(from[0], from[1]);
      square.high[i] = pair.high, square.low[i] = pair.low;
    }
    return square;
  }

  template <As Use>
  static KILN_INLINE SplitSquare in_tile(u32 tile, int down, int across) {
    return at<Use>(address<Use>(tile, down, across), address<Use>(tile + ChunkLayout::kPlaneBytes, down, across));
  }
  static KILN_INLINE SplitSquare in_square(u32 square, int down, int across) {
    return at<As::b_rows>(address<As::b_rows>(square, down, across), address<As::b_rows>(square, down, across + 2));
  }

 private:
  // The two registers of a fragment of B must be neighbours, or the assembler copies them before each product.
  template <As Use>
  static KILN_INLINE u32 address(u32 start, int down, int across) {
    const int lower = chunk_lane() / 8 % 2, upper = chunk_lane() / 16;
    const int row = chunk_lane() % 8 + 8 * (Use == As::b_rows ? upper : lower),
              unit = Use == As::b_rows ? lower : upper;
    return start + attention::tile_offset(ChunkLayout::kTokens, row, across % 4 * 2 + unit) +
           (across / 4 * ChunkLayout::kTokens + 16 * down) * attention::kPanelRow;
  }

  template <As Use>
  static KILN_INLINE SplitSquare at(u32 high, u32 low) {
    SplitSquare square;
    Use == As::b_columns ? load_matrices_transposed(square.high, high) : load_matrices(square.high, high);
    Use == As::b_columns ? load_matrices_transposed(square.low, low) : load_matrices(square.low, low);
    return square;
  }
};

// Two fragments of sums += a b.
KILN_INLINE void multiply_split(float (&left)[4], float (&right)[4], const SplitSquare& a, const SplitSquare& b) {
  const auto add = [&](const u32(&x)[4], const u32(&y)[4]) {
    mma_bf16(left, x, y[0], y[1]);
    mma_bf16(right, x, y[2], y[3]);
  };
  add(a.low, b.high);
  add(a.high, b.low);
  add(a.high, b.high);
}

}  // namespace kiln::gpu::view
#endif
