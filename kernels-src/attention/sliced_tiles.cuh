// How a block of the sliced kernel brings queries, keys and values into shared memory.
#pragma once

#include "arch/matrix_load.cuh"
#include "attention/queries.cuh"
#include "attention/softmax.cuh"

namespace kiln::gpu::attention {

template <class KeyFormat, class ValueFormat, int KeySize, int ValueSize, int Rows, int Keys, int Stages, int Warps>
struct SlicedConfig {
  using K = KeyFormat;
  using V = ValueFormat;
  static constexpr SlicedLayout kLayout{KeySize, ValueSize, Rows, Keys, Stages, Warps};
  static constexpr int kKeySize = KeySize, kValueSize = ValueSize, kRows = Rows, kKeys = Keys, kStages = Stages;
  static constexpr int kWarps = Warps, kThreads = kLayout.threads(), kSlices = kLayout.slices();
  static constexpr int kSliceKeys = Keys / kSlices, kSliceColumns = ValueSize / kSlices;
  static constexpr int kRun = kSliceKeys % 32 == 0 ? 8 : 2;  // of a lane's keys; see packed_position()
  static constexpr bool kMayBeLatent = K::kCoding == V::kCoding && K::kBytes == V::kBytes;
};

// A warp converts a row at a time.
template <class C>
KILN_INLINE void stage_wide_queries(const Operands& o, const KvHead& kv, int first_row, u8* tile, float* units) {
  constexpr int kUnits = ceil_div(C::kKeySize / 8, kWarpSize), kBatch = 4;
#pragma unroll 1
  for (int top = threadIdx.x / kWarpSize; top < C::kRows; top += kBatch * C::kWarps) {
    float4 loaded[kBatch][kUnits][2] = {};
    KILN_UNROLL
    for (int i = 0; i < kBatch; i++) {
      const int row = first_row + top + i * C::kWarps;
      const float4* from = reinterpret_cast<const float4*>(Row(o, kv, row).in(o.q, kv));
      KILN_UNROLL
      for (int u = 0, unit = lane_index(); u < kUnits; u++, unit += kWarpSize) {
        if (8 * unit < o.key_size && row < o.rows)
          loaded[i][u][0] = from[2 * unit], loaded[i][u][1] = from[2 * unit + 1];
      }
    }
    KILN_UNROLL
    for (int i = 0; i < kBatch; i++) {
      Unit operands[kUnits];
      const int row = top + i * C::kWarps;
      units[row] = convert_query<typename C::K, kWarpSize>(o, loaded[i], operands);
      KILN_UNROLL
      for (int u = 0, unit = lane_index(); u < kUnits; u++, unit += kWarpSize) {
        if (unit < C::kKeySize / 8) *reinterpret_cast<Unit*>(tile + tile_offset(C::kRows, row, unit)) = operands[u];
      }
    }
  }
}

// A thread's keys of one tile. Eight lanes share a key, and each takes one unit of every panel.
template <class C>
struct TileCells {
  static constexpr int kKeysAtOnce = C::kThreads / 8, kCount = C::kKeys / kKeysAtOnce;

  int first_key;  // negative if there is no such tile
  int listed[kCount];

  KILN_INLINE TileCells(const Operands& o, const KvHead& kv, int first) : first_key(first) {
    KILN_UNROLL
    for (int i = 0; i < kCount; i++) listed[i] = first >= 0 ? kv.listed_cell(o, first + key(i)) : 0;
  }

  [[nodiscard]] KILN_INLINE bool exists() const { return first_key >= 0; }

  // Columns past the size and keys past the last become zeros. It always commits a group of copies.
  template <class F, int Size>
  KILN_INLINE void fetch(const Operands& o, const KvHead& kv, const View& view, int size, u8* tile) const {
    constexpr int kPanelBytes = C::kKeys * kPanelRow;
    KILN_UNROLL
    for (int i = 0; i < kCount && exists(); i++) {
      const u8* row = kv.start(view) + cell_in(o, listed[i]) * view.token;
      const int columns = first_key + key(i) < kv.keys ? size - 8 * unit() : 0;
      u8* const to = own_unit(tile, i);
      if constexpr (kIsOperand<F>) {
        KILN_UNROLL
        for (int panel = 0; panel < Size / 64; panel++)
          start_copy_or_clear(to + panel * kPanelBytes, row + unit() * kUnit + panel * kPanelRow, 64 * panel < columns);
      } else {
#pragma unroll 3
        for (int panel = 0; panel < Size / 64; panel++) {
          *reinterpret_cast<Unit*>(to + panel * kPanelBytes) =
              64 * panel < columns ? load_operands<F>(row, 8 * panel + unit()) : Unit{};
        }
      }
    }
    commit_copies();
  }

  // Clears what is not finite in this thread's part of a tile of values, and notes at which positions there was any.
  static KILN_INLINE void clear_bad_values(u8* tile, u8* spoiled) {
#pragma unroll 1
    for (int i = 0; i < kCount; i++) {
      bool bad = false;
#pragma unroll 1
      for (int panel = 0; panel < C::kValueSize / 64; panel++) {
        Unit& own = *reinterpret_cast<Unit*>(own_unit(tile, i) + panel * C::kKeys * kPanelRow);
        if (!is_finite<typename C::V>(own)) own = {}, bad = true;
      }
      const u32 lanes = __ballot_sync(kAllLanes, bad) >> lane_index() & 0xffU;
      if (unit() == 0) spoiled[position(i)] = lanes != 0;
    }
  }

 private:
  static KILN_INLINE int unit() { return threadIdx.x % 8; }
  static KILN_INLINE int key(int i) { return i * kKeysAtOnce + threadIdx.x / 8; }
  static KILN_INLINE int position(int i) { return C::kRun == 8 ? packed_position(key(i)) : key(i); }
  static KILN_INLINE u8* own_unit(u8* tile, int i) { return tile + tile_offset(C::kKeys, position(i), unit()); }
};

}  // namespace kiln::gpu::attention
