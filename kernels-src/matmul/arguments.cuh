// What the host tells the matmul kernels.
//
// A tile is what one mma holds of the weights: 16 rows, or, in a gated product, 8 rows of each of the two matrices.
// A slot is one row of y: a token, or with experts one of a token's experts.
#pragma once

#include "map/functions.cuh"
#include "matmul/packed_y.cuh"

namespace kiln::gpu {

// (clamp(up, limit) + shift) * g * sigmoid(g * (slope + cubic * g * g)), with g = min(gate, limit).
struct Glu {
  float slope, cubic, limit, shift;
};

// x is divided by the root of its mean square plus epsilon, and multiplied by the weight. No weight means no norm.
struct InputNorm {
  const float* weight;  // constant: it is read before the previous kernel has ended
  float epsilon;
};

// x is multiplied by the activation of these values. Only the pass that packs x can do that, and not beside a norm.
struct InputGate {
  const float* values;  // null: there is none
  int stride;
  Glu glu;
};

// What rope and a KV cache do to results whose rows are heads. Both are optional.
struct Heads {
  const float* turns;  // [slot][pair of neighbouring rows in a head][cosine, sine]
  const i64* cells;    // [slot]: y is f16, and this is the slot's row in it. One out of range is not stored
  int pairs;           // of a head: a power of two
  int cell_count;
};

struct Product {
  static constexpr int kMostEpilogueSteps = 4;
  // In place of an expert: the slot's row of y becomes zeros, or is left to another launch.
  static constexpr int kNoExpert = -1, kOtherPart = -2;

  // The matrix and its gate; without a gate, the same twice.
  const u8* weights[2];
  const float* gains[2];  // [matrix]
  const float* biases[2];

  const float* x;
  float* y;
  const float* residual;
  const int* experts;                   // [slot], or null
  i64 matrix_bytes, gate_matrix_bytes;  // the second is read only where the gate has another format
  int x_stride, y_stride;
  int bias_strides[2];  // 0, or where each slot has a bias of its own, the rows. Not with experts
  int rows, columns, matrices;
  int tiles, k_tiles;
  int whole_k_tiles;                 // of x, that may be read as float4 without a look at the row's end
  int short_k_tile, short_quarters;  // the k-tile that has fewer than four quarters, or -1
  int slots;
  int slots_per_x;  // how many consecutive slots share a row of x
  InputNorm norm;
  InputGate x_gate;
  Heads heads;  // only if it is regular, and not with a gate, experts, an epilogue or a residual
  Glu glu;
  float row_lengths;  // no row of the matrix and row of the gate have a larger product of lengths; 0 if unknown
  bool gated;
  bool residual_is_gate;  // it has the results of a gate in another format

  bool regular;  // whole tiles of rows; a gate, or a y that takes float2; a residual only like that y, and by itself
  bool bare;     // regular, with no bias, heads or epilogue
  bool skips;    // a slot may have kNoExpert or kOtherPart
  bool routed_early;  // the previous kernel waited for the routing before it let this one start

  view::Numbers epilogue_numbers[kMostEpilogueSteps];

  // False if the slot's expert is a number out of range.
  [[nodiscard]] KILN_INLINE bool has_matrix(int slot) const { return !experts || u32(experts[slot]) < u32(matrices); }

  [[nodiscard]] KILN_INLINE bool is_skipped(int slot) const { return skips && u32(experts[slot]) >= u32(kOtherPart); }
};

// Products of one x, with one norm, that share a launch. Only a single one may have a gate or experts.
struct Products {
  static constexpr int kMost = 3;

  Product parts[kMost];
};

// How the few-token kernel divides products. The grid is (splits of k, groups of tiles, groups of slots), and a
// block is (32, warps along k, the rest of its warps). Those without a tile only help to convert x.
struct StreamGeometry {
  static constexpr int kWarps = 16, kMostSplits = 8, kMostTokens = 8;

  struct Share {
    int first_group;
    int format;  // among those of the kernel
    int stages;  // of a warp's ring
  } shares[Products::kMost];
  void* mailboxes;     // [group of slots][tile][split][fragment][lane], unless the blocks are paired
  int tiles;           // of a block
  int split_k_tiles;   // of a block
  int staged_k_tiles;  // of x in shared memory at a time: all, or a multiple of the warps along k
  int stages_at_once;  // see WarpRing::fill
  // The next kernel may start when a warp has this many steps left: late, so that its first loads fill the gap between
  // the two kernels and hinder none of this one's.
  int trigger_steps;
  bool paired;      // the two splits are a cluster
  bool take_turns;  // each block finishes some tiles; else the last finishes all, and none waits for a later one
};

// A block of the kernel for few rows takes one strip.
struct NarrowGeometry {
  static constexpr int kWarps = 16, kTokens = 4, kMostSplits = 8;
  static constexpr int kStepColumns = 4 * kWarpSize;

  // Of a warp, in floats: a step's x, with 16 bytes after each piece, then its sums and its squares.
  static constexpr int kTokenFloats = kStepColumns + 32, kSumsAt = kTokens * kTokenFloats;
  static constexpr int kSquaresAt = kSumsAt + kWarpSize, kWarpFloats = kSquaresAt + kTokens;
  static constexpr int kSharedBytes = kWarps * kWarpFloats * sizeof(float);

  int first_blocks[Products::kMost];
  int tokens;       // of a block, up to kTokens
  void* mailboxes;  // [group of tokens][strip][split][lane], if blocks split the rows
};

struct VectorGeometry {
  struct Share {
    int first_block, blocks;
    int tiles;   // of a block, or one more
    int format;  // among those of the kernel
    int stages, rings_at;
    int sums_at, tile_bytes;  // of its VectorLayout, for where they would take long to work out
  } shares[Products::kMost];
  int most_tiles;
  int stages_at_once;
  int trigger_steps;
};

// The weighted sum of each token's slots, and what is added to it. All but the first two may be null.
struct SlotSum {
  float* y;
  const float* weights;  // [slot]
  const float* gains;    // [matrix]
  const float* shared;
  const float* shared_gate;  // [token]: `shared` counts by its sigmoid
  const float* residual;
  int used;        // slots of a token
  int slot_warps;  // of a block, along k
};

// Consecutive packed slots that take the same matrix.
struct alignas(16) Batch {
  int matrix, first, count;
};

// Activations in the form that a many-token kernel reads. With experts they are sorted by matrix, and each matrix's
// begin at a multiple of 8. A segment of a row's k-tiles has a unit of its own, so that a block can pack it alone.
struct Packed {
  u8* image;
  float* units;   // [segment][position]: what a packed 1 is worth
  int positions;  // a multiple of 8
  int segment_k_tiles;
  int* position_of_slot;  // these four only with experts; -1 for a slot that is skipped
  int* slot_at_position;
  Batch* batches;
  int* batch_count;
  bool by_previous;  // the kernel that gave x has packed it, and no pass has run
  PackedY y;         // only for a bare product with a gate that has no limit, on wgmma. A row is then one segment
};

// An output tile is a batch by a panel of the rows. The panels of several products are numbered together. Whole waves
// of them go to one block each. The k-tiles of the rest are dealt out evenly, and the block with a tile's last k-tile
// adds what the blocks before it found.
struct Schedule {
  int panel_ends[Products::kMost];
  int formats[Products::kMost];  // among those of the kernel. If they differ, a block has a part of just one tile
  int whole_tiles;
  int share;        // k-tiles of the rest that each block takes
  bool take_turns;  // no block has parts of two tiles, and each finishes a part of its tile
  void* mailboxes;  // [block][warp]
};

// The library's product, on a slice of the rows.
struct Slice {
  static constexpr int kWarpSlots = kWarpSize;

  // The unit of most tokens, by which the sums have been multiplied.
  static KILN_INLINE constexpr float usual_unit(bool in_halves) { return in_halves ? 0x1p-6F : 1; }

  void* weights;   // [row][padded column]
  float* sums[2];  // [slot][row of the slice]
  int sums_stride;
  int first_row, rows;
  bool in_place;  // the sums lie in y, and are the results of the usual tokens
};

}  // namespace kiln::gpu
