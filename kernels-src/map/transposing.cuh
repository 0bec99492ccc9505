// The loops of a generated element-wise kernel that has a transposed input. A block takes a MapTile. Transposed inputs
// are read with a warp down its columns and staged in shared memory. All else is moved with a warp along its rows.
#pragma once

#include "arch/memory.cuh"
#include "map/index_map.cuh"

namespace kiln::gpu::view {

template <class Config>
class Transposing {
  using M = Map<Config>;
  static constexpr MapTile kTile = Config::kShape.tile;
  static constexpr u32 kWidth = M::kWidth, kColumns = kTile.staged_columns(), kRows = kTile.rows,
                       kPitch = kTile.pitch();
  static constexpr u32 kAlignment = kTile.alignment, kBand = kTile.band;
  template <int Tensor>
  static constexpr bool kIsStaged = is_staged(Config::kViews[Tensor].reach);

 public:
  KILN_INLINE explicit Transposing(const M& map)
      : map_(map),
        extent_(map.extent),
        first_column_(extent_.tiles_of_a_row.inner(blockIdx.x) * kTile.columns),
        first_row_(extent_.tiles_of_a_row.outer(blockIdx.x) * kRows) {}

  // The first inputs are loaded before the barrier, so that a block waits for memory once.
  KILN_INLINE void run() const {
    constexpr int kPasses = passes(kTile.columns / kWidth * kRows), kEarlyInputs = 3;
    __builtin_assume(threadIdx.x < kMapTileThreads);
    float inputs[kPasses][M::kInputs][kWidth];
    M::for_inputs([&](auto t) {
      if constexpr (!kIsStaged<t.kValue> && t.kValue <= kEarlyInputs) {
        KILN_UNROLL
        for (int pass = 0; pass < kPasses; pass++)
          map_.template load<t.kValue>(inputs[pass][t.kValue - 1], vector_of(pass).number);
      }
    });
    M::for_inputs([&](auto t) {
      if constexpr (kIsStaged<t.kValue>) stage<t.kValue>();
    });
    __syncthreads();

    KILN_UNROLL
    for (int pass = 0; pass < kPasses; pass++) {
      const Vector own = vector_of(pass);
      M::for_inputs([&](auto t) {
        if constexpr (kIsStaged<t.kValue>) {
          KILN_UNROLL
          for (int i = 0; i < kWidth; i++) inputs[pass][t.kValue - 1][i] = staged<t.kValue>()[own.staged_at + i];
        } else if constexpr (t.kValue > kEarlyInputs) {
          map_.template load<t.kValue>(inputs[pass][t.kValue - 1], own.number);
        }
      });
      map_.compute_and_store(inputs[pass], own.number, own.exists);
    }
  }

 private:
  // One that does not exist has the number of one that does, so that no load waits behind a branch.
  struct Vector {
    u32 number, staged_at;
    bool exists;
  };
  struct Place {
    u32 column, row;
  };

  static KILN_INLINE constexpr int passes(u32 items) { return (items + kMapTileThreads - 1) / kMapTileThreads; }
  static KILN_INLINE u32 item_of(int pass) { return pass * kMapTileThreads + threadIdx.x; }

  [[nodiscard]] KILN_INLINE Vector vector_of(int pass) const {
    constexpr u32 kVectors = kTile.columns / kWidth;
    const u32 wanted = item_of(pass) / kVectors, row = lesser(wanted, lesser(kRows, extent_.rows - first_row_) - 1);
    const u32 row_start = (first_row_ + row) * extent_.columns;
    const u32 end = lesser(round_up(row_start + extent_.columns, kAlignment), extent_.elements);
    const u32 column = (0 - row_start) % kAlignment + item_of(pass) % kVectors * kWidth;
    const u32 number = row_start + first_column_ + column;
    return {lesser(number, end - kWidth), row * kPitch + column, row == wanted && number < end};
  }

  template <int Tensor>
  static KILN_INLINE float* staged() {
    int earlier = 0;
    for_constants<1, Tensor>([&](auto t) { earlier += kIsStaged<t.kValue>; });
    return reinterpret_cast<float*>(dynamic_shared()) + earlier * kRows * kPitch;
  }

  // `Run` rows of one column. Past the end, they are the last ones.
  template <int Tensor, int Run>
  KILN_INLINE void load_down(float (&values)[Run], u32 column, u32 row) const {
    constexpr int kSplit = kTile.split;
    M::template Of<Tensor>::load(values, map_.data.at[Tensor],
                                 map_.template offset<Tensor, 0, kSplit>(lesser(column, extent_.columns - 1)) +
                                     map_.template offset<Tensor, kSplit, M::kRank>(lesser(row, extent_.rows - Run)));
  }

  // Where a tile is one narrow band, a thread takes whole columns, so that its rows are constants.
  static constexpr bool kIsNarrow = kBand == kRows && kTile.columns >= kMapTileThreads;

  template <u32 Run>
  static KILN_INLINE Place staged_place(int pass) {
    constexpr u32 kRuns = kBand / Run;
    if (kIsNarrow) return {item_of(pass / kRuns), pass % kRuns * Run};
    const u32 column = item_of(pass) / kRuns, row = item_of(pass) % kRuns * Run;
    return kBand == kRows ? Place{column, row} : Place{column % kColumns, column / kColumns * kBand + row};
  }

  template <int Tensor>
  KILN_INLINE void stage() const {
    constexpr u32 kRun = Config::kViews[Tensor].reach == Reach::staged_vector ? kWidth : 1;
    constexpr int kPasses = kIsNarrow ? passes(kColumns) * kRows / kRun : passes(kColumns * kRows / kRun);
    float values[kPasses][kRun];
    KILN_UNROLL
    for (int pass = 0; pass < kPasses; pass++) {
      const Place place = staged_place<kRun>(pass);
      load_down<Tensor>(values[pass], first_column_ + place.column, first_row_ + place.row);
    }
    const u32 columns_left = extent_.columns - first_column_;
    if constexpr (kAlignment > 1) {
      if (columns_left < kColumns) stage_starts_of_next_rows<Tensor>(columns_left);
    }
    KILN_UNROLL
    for (int pass = 0; pass < kPasses; pass++) {
      const Place place = staged_place<kRun>(pass);
      if (place.column >= kColumns || place.row >= kRows || (kAlignment > 1 && place.column >= columns_left)) continue;
      KILN_UNROLL
      for (int i = 0; i < kRun; i++) staged<Tensor>()[(place.row + i) * kPitch + place.column] = values[pass][i];
    }
  }

  // A row's last vectors run on into the next row. Those elements are staged as if the row were longer.
  template <int Tensor>
  KILN_INLINE void stage_starts_of_next_rows(u32 columns_left) const {
    constexpr int kPasses = passes((kAlignment - 1) * kRows);
    float values[kPasses][1];
    KILN_UNROLL
    for (int pass = 0; pass < kPasses; pass++)
      load_down<Tensor>(values[pass], item_of(pass) / kRows, first_row_ + item_of(pass) % kRows + 1);
    KILN_UNROLL
    for (int pass = 0; pass < kPasses; pass++) {
      const u32 column = columns_left + item_of(pass) / kRows;
      if (column < kColumns) staged<Tensor>()[item_of(pass) % kRows * kPitch + column] = values[pass][0];
    }
  }

  const M& map_;
  const MapExtent& extent_;
  u32 first_column_, first_row_;
};

}  // namespace kiln::gpu::view
