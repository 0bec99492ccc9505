// The shapes and shared memory of the attention kernels, for planner and kernel alike. Keys and values each have a
// size, padded to 64, 128 or 256, and that of values is not the larger. Wider heads are padded to 320 and 256, or to
// 576 and 512.
#pragma once

#include "attention/arguments.cuh"

namespace kiln::gpu::attention {

constexpr int kUnit = 16;       // bytes that a thread moves at once
constexpr int kWarpRows = 16;   // of a warp's tensor-core fragments
constexpr int kPanelRow = 128;  // bytes

// A tile of 16-bit values is stored as panels of 64 columns, with the units of each row swizzled as wgmma expects.
// That also frees ldmatrix from bank conflicts.
KILN_INLINE constexpr int tile_offset(int tile_rows, int row, int unit) {
  return (unit / 8 * tile_rows + row) * kPanelRow + (unit % 8 ^ row % 8) * kUnit;
}

// The bytes that hold a row of quantised blocks, wherever in a unit its natural alignment lets it start.
KILN_INLINE constexpr int raw_pitch(int row_bytes) {
  const int over = row_bytes % kUnit, latest_start = over == 0 ? 0 : kUnit - (over & -over);
  return row_bytes - over + (latest_start + over > kUnit ? 2 : 1) * kUnit;
}

// A block of the split or the portable kernel hands a row to the last one in parts of up to this many columns.
constexpr int kMergeColumns = 128;
KILN_INLINE constexpr int partial_bytes(int columns) { return columns * 4 + ceil_div(columns, kMergeColumns) * kUnit; }

// Each warp has a ring of stages for 16 keys or 16 values, and unless they have 16 bits a tile to convert them into. At
// the end the same memory holds the warp's sums.
struct SplitLayout {
  int key_size, value_size;
  int warps;
  bool deep;
  int key_bytes, value_bytes;  // of a padded row

  static constexpr int kRows = kWarpRows;
  static constexpr int kStepKeys = 16;

  [[nodiscard]] constexpr int threads() const { return warps * kWarpSize; }
  [[nodiscard]] constexpr int tile_bytes() const { return kStepKeys * key_size * 2; }
  [[nodiscard]] constexpr int stage_bytes() const {
    const int row = greater(key_bytes > key_size * 2 ? 0 : key_bytes, value_bytes > value_size * 2 ? 0 : value_bytes);
    return row == key_size * 2 ? tile_bytes() : kStepKeys * raw_pitch(row);
  }
  [[nodiscard]] constexpr int decoded_bytes() const {
    return key_bytes != key_size * 2 || value_bytes != value_size * 2 ? tile_bytes() : 0;
  }
  [[nodiscard]] constexpr int stages() const {
    if (!deep || key_bytes > key_size * 2 || value_bytes > value_size * 2) return 2;
    return decoded_bytes() == 0 ? 3 : stage_bytes() < tile_bytes() ? 4 : 2;
  }
  [[nodiscard]] constexpr int warp_bytes() const {
    return greater(stages() * stage_bytes() + decoded_bytes(), kRows * value_size * 4);
  }
  [[nodiscard]] constexpr int queries_at() const { return warps * warp_bytes(); }
  [[nodiscard]] constexpr int stats_at() const { return queries_at() + kRows * key_size * 2; }
  [[nodiscard]] constexpr int units_at() const { return stats_at() + warps * kRows * 8; }
  [[nodiscard]] constexpr int bytes() const { return units_at() + kRows * 4; }
};

// A team of one or two warps has its own keys. Shared memory takes each team's sums at the end, the scores that two
// warps exchange, the queries and a new key, the partials that a cluster's blocks send, and a little for each row.
struct DirectLayout {
  int key_size, value_size;
  int warps;
  bool clusters = false;
  Form form = Form::any;
  int apart_bytes = 0;  // more than half of a multiprocessor's shared memory

  static constexpr int kRows = 8;
  static constexpr int kStepKeys = 16;
  static constexpr int kWarpColumns = 128;  // whose fragments fit in the registers
  static constexpr int kMostClusterBlocks = 8;

  [[nodiscard]] constexpr int threads() const { return warps * kWarpSize; }
  [[nodiscard]] constexpr int slices() const { return ceil_div(key_size, kWarpColumns); }
  [[nodiscard]] constexpr int teams() const { return warps / slices(); }
  [[nodiscard]] constexpr bool is_possible() const { return slices() <= 2 && value_size >= 64 * slices(); }
  [[nodiscard]] constexpr int team_bytes() const { return kRows * value_size * 4; }
  [[nodiscard]] constexpr int exchange_at() const { return teams() * team_bytes(); }
  [[nodiscard]] constexpr int queries_at() const { return exchange_at() + (slices() - 1) * 2 * threads() * kUnit; }
  // Two neighbouring rows fall in different banks.
  [[nodiscard]] constexpr int query_pitch() const { return 2 * key_size + 64; }
  [[nodiscard]] constexpr int new_key_at() const { return queries_at() + kRows * query_pitch(); }
  [[nodiscard]] constexpr int inbox_at() const { return new_key_at() + (form == Form::roped ? 2 * key_size : 0); }
  [[nodiscard]] constexpr int merged_columns() const { return lesser(value_size, kMergeColumns); }
  [[nodiscard]] constexpr int stats_at() const {
    const int partials = kRows * value_size / merged_columns() + kMostClusterBlocks - 1;
    return inbox_at() + (clusters ? partials * partial_bytes(merged_columns()) : 0);
  }
  [[nodiscard]] constexpr int targets_at() const { return stats_at() + teams() * kRows * 8; }
  [[nodiscard]] constexpr int units_at() const { return targets_at() + kRows * kUnit; }
  [[nodiscard]] constexpr int new_row_at() const { return units_at() + kRows * 4; }
  [[nodiscard]] constexpr int barrier_at() const { return new_row_at() + 8; }
  [[nodiscard]] constexpr int bytes() const { return barrier_at() + 8; }

  // Where launches overlap, a kernel with a form leaves half of the registers to its neighbours. Its own blocks can be
  // kept out of that half by their shared memory.
  [[nodiscard]] constexpr int blocks_per_sm() const { return form != Form::any && clusters ? 2 : 1; }
  [[nodiscard]] constexpr int bytes_apart() const { return greater(bytes(), apart_bytes); }
};

struct PortableLayout {
  int key_size, value_size;

  static constexpr int kRows = 8;
  static constexpr int kStepKeys = kWarpSize;
  static constexpr int kMostValues = 8 * kWarpSize;  // columns of one launch

  [[nodiscard]] constexpr int warps() const { return key_size > 128 ? 2 : 4; }
  [[nodiscard]] constexpr int threads() const { return warps() * kWarpSize; }
  // Each warp's weights of a step, and then the queries. At the end, each warp's sums take the place of both.
  [[nodiscard]] constexpr int warp_bytes() const { return kRows * value_size * 4; }
  [[nodiscard]] constexpr int queries_at() const { return warps() * kStepKeys * kRows * 4; }
  [[nodiscard]] constexpr int stats_at() const {
    return greater(queries_at() + kRows * key_size * 4, warps() * warp_bytes());
  }
  [[nodiscard]] constexpr int masks_at() const { return stats_at() + warps() * kRows * 8; }
  [[nodiscard]] constexpr int units_at() const { return masks_at() + kRows * 16; }
  [[nodiscard]] constexpr int bytes() const { return units_at() + kRows * 4; }
};

// The queries, then stages that each hold a tile of keys or of values, then the tile's weights. A warp has 16 rows, and
// a slice of the keys for the scores and of the columns for the sums.
struct SlicedLayout {
  int key_size, value_size;
  int rows, keys;
  int stages, warps;

  static constexpr int kRoundTiles = 64;                   // whose masks are surveyed together
  static constexpr int kMergeWarps = 32, kMergeBatch = 5;  // the second is of the splits that a warp loads at once

  [[nodiscard]] constexpr int threads() const { return warps * kWarpSize; }
  [[nodiscard]] constexpr int slices() const { return warps * kWarpRows / rows; }
  [[nodiscard]] constexpr int stage_bytes() const { return keys * key_size * 2; }
  [[nodiscard]] constexpr int stages_at() const { return rows * key_size * 2; }
  [[nodiscard]] constexpr int weights_at() const { return stages_at() + stages * stage_bytes(); }
  [[nodiscard]] constexpr int exchange_at() const { return weights_at() + rows * kPanelRow; }
  [[nodiscard]] constexpr int units_at() const { return exchange_at() + slices() * rows * 4; }
  [[nodiscard]] constexpr int sights_at() const { return units_at() + rows * 4; }
  [[nodiscard]] constexpr int spoiled_at() const { return sights_at() + kRoundTiles; }
  [[nodiscard]] constexpr int bytes() const { return spoiled_at() + keys; }
};

constexpr int kPrepareThreads = 256;
constexpr int kSurveyTiles = kPrepareThreads / kWarpSize;  // key tiles that a block surveys
constexpr int kPackUnits = 4 * kPrepareThreads;            // of K, and as many of V, that a block packs

// Queries, then `stages` tiles of keys and as many of values.
struct TileLayout {
  int key_size, value_size;
  int rows;
  int keys;
  int stages;  // 0: one, without barriers, as the mma kernel has it

  [[nodiscard]] constexpr int warps() const { return rows / kWarpRows; }
  [[nodiscard]] constexpr int threads() const { return (warps() + (stages > 0 ? 4 : 0)) * kWarpSize; }
  [[nodiscard]] constexpr int key_tile_bytes() const { return keys * key_size * 2; }
  [[nodiscard]] constexpr int value_tile_bytes() const { return keys * value_size * 2; }
  [[nodiscard]] constexpr int keys_at() const { return rows * key_size * 2; }
  [[nodiscard]] constexpr int values_at() const { return keys_at() + greater(stages, 1) * key_tile_bytes(); }
  [[nodiscard]] constexpr int barriers_at() const { return values_at() + greater(stages, 1) * value_tile_bytes(); }
  // Without stages they borrow the values' tile, so that the largest head fits in Turing's 64 KiB.
  [[nodiscard]] constexpr int units_at() const { return stages > 0 ? barriers_at() + stages * 4 * 8 : values_at(); }
  [[nodiscard]] constexpr int bytes() const { return greater(barriers_at(), units_at() + rows * 4); }

  [[nodiscard]] constexpr int warp_partial_bytes() const { return (value_size / 8 + 1) * kWarpSize * kUnit; }
  [[nodiscard]] constexpr int pack_keys() const { return kPackUnits / (key_size / 8); }
};

}  // namespace kiln::gpu::attention
