// The kernels' shared memory, in bytes. The planner gates on these sums, and the kernels take their offsets from them.
#pragma once

#include "quant/strips.cuh"

namespace kiln::gpu {

enum class Encoding { floats, halves, bytes, nibbles };

// One token's k-tile of activations is four pieces, each followed by 16 bytes of scales. The padding that these make
// also puts the pieces of two neighbouring tokens in different banks.
KILN_INLINE constexpr int activation_bytes(Encoding encoding, int piece) {
  const int bits = 32 >> static_cast<int>(encoding);
  return 4 * (piece * bits / 8 + 16);
}

constexpr int kFragmentBytes = 16 * kWarpSize;

// Each warp's ring, then the rings' barriers. Without stages, a warp still has room for its sums.
struct RingLayout {
  int strip_bytes, warps, stages;
  int at = 0;         // in this and the other layouts, any codebook comes first
  int fragments = 1;  // of a warp's sums

  static constexpr int kMostCopyStages = 3;  // cp.async can only wait for a number that is compiled in

  [[nodiscard]] KILN_INLINE constexpr int ring_bytes() const {
    return greater(stages * 2 * strip_bytes, fragments * kFragmentBytes);
  }
  [[nodiscard]] KILN_INLINE constexpr int ring_at(int warp) const { return at + warp * ring_bytes(); }
  [[nodiscard]] KILN_INLINE constexpr int barriers_at() const { return ring_at(warps); }
  [[nodiscard]] KILN_INLINE constexpr int bytes() const { return barriers_at() + ((warps * stages + 1) * 8 & ~15); }
};

// The rings; for a pair of blocks, a barrier and an inbox of eight tiles; for a norm, sums of x's squares; x.
struct StreamLayout {
  RingLayout rings;
  int token_bytes, tokens, staged_k_tiles;
  bool paired, normed;

  static constexpr int kMostTokens = 16, kMostConverters = 128;

  [[nodiscard]] KILN_INLINE constexpr int inbox_at() const { return rings.bytes() + 16; }
  [[nodiscard]] KILN_INLINE constexpr int squares_at() const {
    return inbox_at() + (paired ? 8 * (rings.fragments + normed) * kFragmentBytes : 0);
  }
  [[nodiscard]] KILN_INLINE constexpr int converters_squares_at() const { return squares_at() + 4 * kMostTokens; }
  [[nodiscard]] KILN_INLINE constexpr int x_at() const {
    return normed ? converters_squares_at() + 4 * kMostConverters : squares_at();
  }
  [[nodiscard]] KILN_INLINE constexpr int bytes() const { return x_at() + staged_k_tiles * tokens * token_bytes; }
};

// The rings, some zeros, each warp's k-tile of x and its notes, the sums of x's squares, and each tile's sums. A block
// with few tiles gathers their PairOperands after each one's sums, and gives each row of sums room for all warps.
struct VectorLayout {
  RingLayout rings;
  int piece, warps_k, tiles;

  static constexpr int kNotesBytes = 48, kSquaresBytes = 64;
  static constexpr int kGatheredWords = 64;  // of a tile; a thread fetches one
  static constexpr int kGatheredStride = 20, kGatheredSumsBytes = 16 * 4 * kGatheredStride;
  static constexpr int kGatheredTileBytes = kGatheredSumsBytes + 8 * 48;

  static KILN_INLINE constexpr int piece_bytes(int piece) { return 2 * piece + 16; }
  [[nodiscard]] KILN_INLINE constexpr int zeros_at() const { return rings.bytes(); }
  [[nodiscard]] KILN_INLINE constexpr int x_at(int warp) const {
    return zeros_at() + 8 * kWarpSize + warp * (4 * piece_bytes(piece) + kNotesBytes);
  }
  [[nodiscard]] KILN_INLINE constexpr bool gathers() const { return tiles * kGatheredWords <= rings.warps * kWarpSize; }
  [[nodiscard]] KILN_INLINE constexpr int sums_stride() const { return gathers() ? kGatheredStride : warps_k | 1; }
  [[nodiscard]] KILN_INLINE constexpr int tile_bytes() const {
    return gathers() ? kGatheredTileBytes : 16 * 4 * sums_stride();
  }
  [[nodiscard]] KILN_INLINE constexpr int sums_at(int tile) const {
    return x_at(rings.warps) + kSquaresBytes + tile * tile_bytes();
  }
  [[nodiscard]] KILN_INLINE constexpr int bytes() const { return greater(sums_at(tiles), kGatheredTileBytes); }
};

// A block's share of a many-token product.
struct TileShape {
  int tokens;
  int warps;      // that multiply
  int row_tiles;  // of each
  int x_stages;
  int w_stages;      // wgmma only
  int x_chunks = 1;  // of a stage; wgmma only

  [[nodiscard]] KILN_INLINE constexpr int panel_tiles() const { return warps * row_tiles; }
  [[nodiscard]] KILN_INLINE constexpr int partial_bytes() const { return panel_tiles() * 16 * tokens * 4; }
};

// Weights go straight to registers, so only x is here.
struct TiledLayout {
  TileShape shape;
  int token_bytes;
  int at = 0;

  [[nodiscard]] KILN_INLINE constexpr int stage_bytes() const { return shape.tokens * token_bytes; }
  [[nodiscard]] KILN_INLINE constexpr int bytes() const { return at + shape.x_stages * stage_bytes(); }
};

// Rings of x, of weights and of jobs, and a full and an empty barrier for each stage.
struct WarpgroupLayout {
  static constexpr int kChunk = 64, kChunkRowBytes = 2 * kChunk;  // the swizzle's width
  static constexpr int kJobStages = 4;
  TileShape shape;
  StripShape strip;
  int at = 0;

  // The two vec4s of a word's nibbles follow each other, so that the word need not be kept.
  static KILN_INLINE constexpr int vec4_at(int step, int piece) {
    return piece < 64 ? step : step / 8 * 8 + step % 2 * 4 + step % 8 / 2;
  }

  [[nodiscard]] KILN_INLINE constexpr int stage_chunks() const {
    return lesser(strip.k_tile() / kChunk, shape.x_chunks);
  }
  [[nodiscard]] KILN_INLINE constexpr int x_stage_bytes() const {
    return stage_chunks() * shape.tokens * kChunkRowBytes;
  }
  [[nodiscard]] KILN_INLINE constexpr int w_stage_bytes() const { return 2 * shape.panel_tiles() * strip.bytes(); }
  [[nodiscard]] KILN_INLINE constexpr int w_at() const { return at + shape.x_stages * x_stage_bytes(); }
  [[nodiscard]] KILN_INLINE constexpr int job_bytes() const { return 64 + 4 * shape.tokens; }
  [[nodiscard]] KILN_INLINE constexpr int jobs_at() const { return w_at() + shape.w_stages * w_stage_bytes(); }
  [[nodiscard]] KILN_INLINE constexpr int barriers_at() const { return jobs_at() + kJobStages * job_bytes(); }
  [[nodiscard]] KILN_INLINE constexpr int barriers() const {
    return 2 * (shape.x_stages + shape.w_stages + kJobStages);
  }
  [[nodiscard]] KILN_INLINE constexpr int bytes() const { return barriers_at() + 8 * barriers(); }

  // With 128 sums a thread, the consumers need the producers' registers, which move by whole warpgroups.
  [[nodiscard]] KILN_INLINE constexpr bool moves_registers() const { return shape.tokens * shape.row_tiles >= 256; }
  [[nodiscard]] KILN_INLINE constexpr int threads() const {
    return kWarpSize * (shape.warps + (moves_registers() ? 4 : 2));
  }
  // A tile that can spare them leaves registers to the pass that packs x, so that its weights arrive while that runs.
  [[nodiscard]] KILN_INLINE constexpr int register_shares() const {
    return shape.tokens == 32 && strip.piece == 64 ? greater(512, threads()) : threads();
  }
};

// The pass that packs x: what a thread holds at a time, and for each warp a peak and two sums of squares.
constexpr int kPackItems = 2, kMostPackThreads = 512;
constexpr int kPackSharedBytes = 16 * kWarpSize;

// The counters with which slots are sorted by matrix.
struct RouteLayout {
  static constexpr int kMostMatrices = 4096;
  int starts[kMostMatrices];
  int positions, batches;
};

}  // namespace kiln::gpu
