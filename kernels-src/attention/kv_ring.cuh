// One warp's pipeline from the KV cache to tiles in shared memory. Its stages take keys and values in turn, 16 at a
// time.
#pragma once

#include "arch/matrix_load.cuh"
#include "arch/warp.cuh"
#include "attention/kv.cuh"
#include "attention/rows.cuh"

namespace kiln::gpu::attention {

// One KV head's keys, or its values.
template <class F, int Size>
struct KvRows {
  static constexpr int kKeys = SplitLayout::kStepKeys;
  static constexpr int kPitch = kIsOperand<F> ? 2 * Size : raw_pitch(bytes_of<F>(Size));
  static constexpr int kUnits = kPitch / kUnit, kRowsAtOnce = kWarpSize / kUnits;

  const u8* start;
  i64 stride;
  int row_bytes;

  // Quantised rows start anywhere. The copy takes the aligned units around them, which is faster than narrow copies.
  static KILN_INLINE int misalignment(const u8* row) { return reinterpret_cast<u64>(row) % kUnit; }

  // Lane i has what is listed for key i, and `rows` keys are left.
  KILN_INLINE void copy(u8* stage, u32 cell, int rows, u32 cell_count) const {
    const u32 first = __shfl_sync(kAllLanes, cell, 0);
    // The last unit of a quantised row may take in bytes after it, as long as a later row lies beyond them.
    const bool has_room =
        first < cell_count && (kIsOperand<F> ? cell_count - first >= kKeys : cell_count - first > kKeys && stride > 0);
    const bool is_run = __all_sync(kAllLanes, cell == first + lane_index() % kKeys) != 0 && rows >= kKeys && has_room;
    const int unit = lane_index() % kUnits, top = lane_index() / kUnits, bytes = row_bytes - unit * kUnit;
    const auto place = [&](int i) {
      return stage + (kIsOperand<F> ? tile_offset(kKeys, top + i % 8, unit) + i / 8 * 8 * kPanelRow
                                    : lane_index() * kUnit + i * kPitch);
    };
    if (is_run) {
      const u8* from = start + (first + top) * stride + unit * kUnit;
      KILN_UNROLL
      for (int i = 0; i < kKeys; i += kRowsAtOnce, from += kRowsAtOnce * stride) {
        if constexpr (kIsOperand<F>) {
          start_copy_or_clear(place(i), from, bytes > 0);
        } else if (const int skew = misalignment(from); top < kRowsAtOnce && top + i < kKeys && skew + bytes > 0) {
          start_copy(place(i), from - skew);
        }
      }
      return;
    }
    // Columns past the head size, padding and keys past the last become zeros.
#pragma unroll 1
    for (int i = 0; i < kKeys; i += kRowsAtOnce) {
      const u32 own = __shfl_sync(kAllLanes, cell, top + i);
      const u8* from = start + lesser(own, cell_count - 1) * stride + unit * kUnit;
      const int skew = kIsOperand<F> ? 0 : misalignment(from);
      const int wanted = top + i < rows && own < cell_count ? greater(0, lesser(kUnit, skew + bytes)) : 0;
      if (top < kRowsAtOnce && top + i < kKeys) start_padded_copy(place(i), from - skew, wanted);
    }
  }

  // Takes the same as copy().
  KILN_INLINE void decode(u8* tile, const u8* stage, u32 cell, int /*rows*/, u32 cell_count) const {
    const int skew = misalignment(start + lesser(cell, cell_count - 1) * stride);
    if constexpr (kIsFloat<F>) {
      widen(tile, stage + lane_index() % kKeys * kPitch + skew);
    } else {
      decode_blocks(tile, stage, skew);
    }
  }

  KILN_INLINE void widen(u8* tile, const u8* row) const {
    KILN_UNROLL
    for (int i = 0, unit = lane_index() / kKeys; i < Size / 16; i++, unit += 2) {
      *reinterpret_cast<Unit*>(tile + tile_offset(kKeys, lane_index() % kKeys, unit)) =
          8 * unit < row_bytes ? load_operands<F>(row, unit) : Unit{};
    }
  }

  // A lane decodes two blocks at a time, which fill a whole number of 32-bit words and a panel's row.
  KILN_INLINE void decode_blocks(u8* tile, const u8* stage, int skew) const {
    constexpr int kWords = F::kBytes / 2;
    const int row = lane_index() % kKeys;
#pragma unroll 1
    for (int panel = lane_index() / kKeys; panel < Size / 64; panel += kWarpSize / kKeys) {
      const u32* from = reinterpret_cast<const u32*>(stage + row * kPitch) + skew / 4 + panel * kWords;
      u32 words[kWords];
      KILN_UNROLL
      for (int i = 0; i < kWords; i++) words[i] = from[i];
      if (skew % 4 != 0) {
        KILN_UNROLL
        for (int i = 0; i < kWords; i++) words[i] = __funnelshift_r(words[i], from[i + 1], 16);
      }
      KILN_UNROLL
      for (int unit = 0; unit < 8; unit++) {
        const int block = unit / 4 * kWords;  // in 16-bit words
        const CodePlace<F> place(unit % 4);
        const bool in_row = (2 * panel + unit / 4) * F::kBytes < row_bytes;
        const auto word = [&](int i) { return words[(block + i) / 2] >> (16 * ((block + i) % 2)); };
        const u32 line = in_row ? line_of<F>(word) : 0;
        Unit decoded;
        KILN_UNROLL
        for (int i = 0; i < 4; i++) {
          const int at = block + place.word + i;
          decoded.pairs[i] = kDecodesByWord<F> ? decode_pair<F>(place.codes(words[at / 2]), at % 2, line)
                                               : decode_pair<F>(four_levels<F>(word, unit % 4, i / 2), i % 2, line);
        }
        *reinterpret_cast<Unit*>(tile + panel * kKeys * kPanelRow + tile_offset(kKeys, row, unit)) = decoded;
      }
    }
  }
};

// Stages of f32 would not fit. So its rows only come as far as the L2 cache, and are converted from there.
template <int Size>
struct KvRows<F32, Size> {
  static constexpr int kKeys = SplitLayout::kStepKeys, kRowLanes = Size / 8;

  const u8* start;
  i64 stride;
  int row_bytes;

  KILN_INLINE void copy(u8* /*stage*/, u32 cell, int rows, u32 cell_count) const {
    if (lane_index() % kKeys >= rows || cell >= cell_count) return;
    KILN_UNROLL
    for (int i = 0, at = lane_index() / kKeys * kCacheLine; i < Size / 64; i++, at += 2 * kCacheLine) {
      if (at < row_bytes) prefetch_line(start + cell * stride + at);
    }
  }

  KILN_INLINE void decode(u8* tile, const u8* /*stage*/, u32 cell, int rows, u32 cell_count) const {
    const int unit = lane_index() % kRowLanes;
    // What is not wanted is loaded from a place that exists, so that no load waits behind a branch.
    const bool in_row = 32 * unit < row_bytes;
#pragma unroll 4
    for (int first = 0; first < kKeys; first += kWarpSize / kRowLanes) {
      const int row = first + lane_index() / kRowLanes;
      const u32 own = __shfl_sync(kAllLanes, cell, row);
      const Unit loaded = load_operands<F32>(start + lesser(own, cell_count - 1) * stride, in_row ? unit : 0);
      *reinterpret_cast<Unit*>(tile + tile_offset(kKeys, row, unit)) =
          in_row && row < rows && own < cell_count ? loaded : Unit{};
    }
  }
};

template <class C>
class KvRing {
  static constexpr int kStages = C::kLayout.stages(), kStageBytes = C::kLayout.stage_bytes();

 public:
  KILN_INLINE KvRing(const Operands& o, const KvHead& kv, u8* memory, int step_keys)
      : o_(o),
        kv_(kv),
        keys_{kv.start(o.k), o.k.token, bytes_of<typename C::K>(o.key_size)},
        values_{kv.start(o.v), o.v.token, bytes_of<typename C::V>(o.value_size)},
        memory_(memory),
        step_keys_(step_keys) {}

  [[nodiscard]] KILN_INLINE int listed_cell(int first_key) const {
    return kv_.listed_cell(o_, first_key + lane_index() % SplitLayout::kStepKeys);
  }

  // Begins a round of up to 32 steps. The first is fetched before the mask is known, from the cells that are given.
  KILN_INLINE void begin_round(int first_key, int listed) {
    wait_for_copies<0>();
    first_key_ = first_key, stage_ = 0;
    ahead_ = 1, listed_ = listed;
    fetch<false>(0);
    fetch<true>(1);
  }

  // `steps` has a bit for each further step of the round that is to be fetched.
  KILN_INLINE void fill(u32 steps) {
    look_ahead(steps);
    if constexpr (kStages > 2) fetch<false>(2);
    if constexpr (kStages > 3) fetch<true>(3);
    static_assert(kStages <= 4);
  }

  // The next tile, which lasts until release().
  template <bool Values>
  KILN_INLINE u8* acquire(int first_key) {
    wait_for_copies<kStages - 1>();
    __syncwarp();
    u8* stage = memory_ + stage_ * kStageBytes;
    if constexpr (kConverted<Values>) {
      u8* tile = memory_ + kStages * kStageBytes;
      rows<Values>().decode(tile, stage, listed_cell(first_key), kv_.keys - first_key, o_.cell_count);
      refill<Values>();
      return tile;
    } else {
      return stage;
    }
  }

  template <bool Values>
  KILN_INLINE void release() {
    if constexpr (!kConverted<Values>) refill<Values>();
  }

 private:
  template <bool Values>
  static constexpr bool kConverted = Values ? !kIsOperand<typename C::V> : !kIsOperand<typename C::K>;

  template <bool Values>
  KILN_INLINE const auto& rows() const {
    if constexpr (Values) {
      return values_;
    } else {
      return keys_;
    }
  }

  [[nodiscard]] KILN_INLINE int key_ahead() const { return first_key_ + (__ffs(ahead_) - 1) * step_keys_; }

  KILN_INLINE void look_ahead(u32 steps) {
    ahead_ = steps;
    if (steps != 0) listed_ = listed_cell(key_ahead());
  }

  template <bool Values>
  KILN_INLINE void fetch(int stage) {
    if (ahead_ != 0) {
      rows<Values>().copy(memory_ + stage * kStageBytes, listed_, kv_.keys - key_ahead(), o_.cell_count);
      if (Values) look_ahead(ahead_ & (ahead_ - 1));
    }
    commit_copies();
  }

  template <bool Values>
  KILN_INLINE void refill() {
    __syncwarp();
    fetch<Values != (kStages % 2 == 1)>(stage_);
    stage_ = stage_ + 1 == kStages ? 0 : stage_ + 1;
  }

  const Operands& o_;
  const KvHead& kv_;
  KvRows<typename C::K, C::kKeySize> keys_;
  KvRows<typename C::V, C::kValueSize> values_;
  u8* memory_;
  int step_keys_;  // from one of this warp's steps to its next
  int first_key_ = 0;
  u32 ahead_ = 0;
  int listed_ = 0;  // the cell of this lane's key in the next step to be fetched
  int stage_ = 0;
};

}  // namespace kiln::gpu::attention
