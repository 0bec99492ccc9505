// What the host passes to the attention kernels.
//
// The query heads that share a KV head are worked on together. Their rows are numbered query * group + head in group,
// and a tile of rows reads that head's keys and values once.
#pragma once

#include "matmul/packed_y.cuh"

namespace kiln::gpu::attention {

// Strides count bytes.
struct View {
  u8* data;
  i64 token;
  i64 head;
  i64 sequence;
};

// Divides numbers below 2^24 by one below 2^16, with a multiplication.
struct Divisor {
  static constexpr int kBits = 40;
  u64 reciprocal;

  static constexpr Divisor of(int value) { return {ceil_div<u64>(u64{1} << kBits, value)}; }
  [[nodiscard]] KILN_INLINE int quotient(u32 number) const { return static_cast<int>(number * reciprocal >> kBits); }
};

struct Operands {
  View y, q, k, v;
  View mask;  // data may be null
  const float* sinks;
  const int* key_counts;
  const int* cells;  // [sequence][key]: which row of k and v each key is. If null, the row of its own number
  int cell_count;    // the rows of k and v
  Divisor by_group;
  int queries, keys, group, kv_heads;
  int rows;  // queries * group
  int key_size, value_size;
  int mask_heads, mask_sequences;
  bool mask_aligned;  // its rows start at multiples of 16 bytes
  bool causal;
  // scale = query_factor * unit, with a unit that is positive and safe to divide by.
  float query_factor, unit;
  float softcap;     // 0: none
  float alibi_rate;  // the greatest bias over alibi_heads; 0: none
  int alibi_heads;   // the greatest power of two that is not above the number of heads
  PackedY packed_y;  // in y's place, for the direct and the split kernel, and for one pass of the wgmma kernel
};

// For the kernels whose blocks each take one tile of rows and one of `splits` shares of the keys. The grid is
// (tile of rows * splits + split, KV head, sequence).
struct SplitArguments {
  Operands operands;
  u8* mailboxes;  // [sequence][KV head][row][split], with all bits set between launches
  Divisor by_splits;
  int splits;
  int collectors;  // the last splits, which share the merging of all
  bool clustered;  // the splits are a cluster, and need no mailboxes
};

// What the direct kernel may take for granted.
enum class Form {
  any,
  masked,  // one query; an aligned mask for all heads; whole steps of keys; heads of the padded size; plain scores
  roped,   // the same, with a NewToken for each sequence
};

// The query, key and value as their products gave them. The kernel norms them, turns the halves of the first two as
// NeoX's rope does, and stores the last two before it attends.
struct NewToken {
  struct Part {
    const u8* x;
    i64 x_head, x_sequence;
    const float* norm_weight;  // may be null
    u8* cache;                 // this and the rest are not for the query
    const i64* cell;           // [sequence]; one out of range is not stored
    int cell_count;
    bool normed;
  } parts[3];
  const float* turns;  // [sequence][pair][cosine, sine]
  int dimensions;      // that turn: a multiple of 8
  float epsilon;
};

constexpr int kMaxSplits = kWarpSize;

// A bit for each key tile of a pass, or for each of a warp's next steps.
template <class Bits>
struct Sight {
  Bits live;   // some row sees some key
  Bits mixed;  // some score needs masking or a bias
};

constexpr int kMaxPassTiles = 64;

// For the tile kernels. A pass covers as much as the scratch memory holds: some KV heads (counted through all
// sequences), some tiles of their rows and some of their keys. An item is one tile of rows of one KV head.
struct PassArguments {
  Operands operands;
  u8* packed;          // [KV head][key tile][K, V]
  Sight<u64>* sights;  // [survey][row tile]
  u32* starts;         // [share + 1], as item * kMaxPassTiles + live tiles to skip
  u8* partials;        // [share][warp]
  float* carries;      // [item][row][maximum, total] of the keys so far
  u32* flags;          // [share][warp]
  int first_head, heads;
  int first_row, row_tiles;
  int first_key, key_tiles;
  int heads_per_survey;  // KV heads that see the same mask
  int survey_blocks;
  int shares;
};

// For the sliced kernel. An item is one tile of rows of one KV head. The first items get a block each, and each of the
// others `splits` blocks, which leave their partials for a second kernel to merge.
struct SlicedArguments {
  Operands operands;
  float* sums;   // [block of a split item][row][column]
  float* stats;  // [block of a split item][row][maximum, total, unit, padding]
  int row_tiles, whole_items, splits;
  bool latent;  // the values are the first columns of the keys
};

}  // namespace kiln::gpu::attention
