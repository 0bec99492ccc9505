// One warp's pipeline from the KV cache to tiles in shared memory. Its stages take keys and values in turn, 16 at a
// time.
#pragma once

#include "arch/matrix_load.cuh"
#include "attention/kv.cuh"
#include "attention/rows.cuh"

namespace kiln::gpu::attention {

// One KV head's keys, or its values.
template <class F, int Size>
struct KvRows {
  static constexpr int kKeys = SplitLayout::kStepKeys;
  static constexpr int kPitch = kIsFloat<F> ? 2 * Size : raw_pitch(bytes_of<F>(Size));
  static constexpr int kUnits = kPitch / kUnit, kRowsAtOnce = kWarpSize / kUnits;

  const u8* start;
  i64 stride;
  int row_bytes;

  // Quantised rows start anywhere. The copy takes the aligned units around them, which is faster than narrow copies.
  static KILN_INLINE int misalignment(const u8* row) { return reinterpret_cast<u64>(row) % kUnit; }

  KILN_INLINE void copy(u8* stage, int first_key, int keys) const {
    const int unit = lane_index() % kUnits, top = lane_index() / kUnits;
    const u8* from = start + (first_key + top) * stride + unit * kUnit;
    const int bytes = row_bytes - unit * kUnit, rows = keys - first_key;
    if constexpr (kIsFloat<F>) {
      // Columns past the head size and keys past the last become zeros.
      const int wanted = bytes > 0 ? rows - top : 0;
      KILN_UNROLL
      for (int i = 0; i < kKeys; i += kRowsAtOnce, from += kRowsAtOnce * stride) {
        u8* to = stage + tile_offset(kKeys, top + i % 8, unit) + i / 8 * 8 * kPanelRow;
        start_copy_or_clear(to, from, i < wanted);
      }
    } else if (top < kRowsAtOnce) {
      u8* to = stage + lane_index() * kUnit;
      // A row's last unit may take in bytes after it, as long as a later row lies beyond them.
      if (rows > kKeys && stride > 0) {
        KILN_UNROLL
        for (int i = 0; i < kKeys; i += kRowsAtOnce, from += kRowsAtOnce * stride) {
          const int skew = misalignment(from);
          if (top + i < kKeys && skew + bytes > 0) start_copy(to + i * kPitch, from - skew);
        }
      } else {
#pragma unroll 1
        for (int row = top; row < kKeys; row += kRowsAtOnce, from += kRowsAtOnce * stride, to += kRowsAtOnce * kPitch) {
          const int skew = misalignment(from);
          start_padded_copy(to, from - skew, row < rows ? greater(0, lesser(kUnit, skew + bytes)) : 0);
        }
      }
    }
  }

  // A lane decodes two blocks at a time, which fill a whole number of 32-bit words and a panel's row.
  KILN_INLINE void decode(u8* tile, const u8* stage, int first_key) const {
    constexpr int kWords = F::kBytes / 2;
    const int row = lane_index() % kKeys, skew = misalignment(start + (first_key + row) * stride);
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
        const u32 scale = in_row ? words[block / 2] >> (16 * (block % 2)) : 0;
        Unit decoded;
        KILN_UNROLL
        for (int i = 0; i < 4; i++) {
          const int at = block + place.word + i;
          decoded.pairs[i] = decode_pair<F>(place.codes(words[at / 2]), at % 2, scale);
        }
        *reinterpret_cast<Unit*>(tile + panel * kKeys * kPanelRow + tile_offset(kKeys, row, unit)) = decoded;
      }
    }
  }
};

template <class C>
class KvRing {
  static constexpr int kStages = C::kLayout.stages(), kStageBytes = C::kLayout.stage_bytes();

 public:
  KILN_INLINE KvRing(const Operands& o, const KvHead& kv, u8* memory, int step_keys)
      : keys_{kv.start(o.k), o.k.token, bytes_of<typename C::K>(o.key_size)},
        values_{kv.start(o.v), o.v.token, bytes_of<typename C::V>(o.value_size)},
        memory_(memory),
        step_keys_(step_keys) {}

  // Begins a round of up to 32 steps, with the ring empty. The first is fetched before the mask is known.
  KILN_INLINE void begin_round(int first_key, int key_count) {
    first_key_ = first_key, key_count_ = key_count, stage_ = 0;
    ahead_ = 1;
    fetch<false>(0);
    fetch<true>(1);
  }

  // `steps` has a bit for each further step of the round that is to be fetched.
  KILN_INLINE void fill(u32 steps) {
    ahead_ = steps;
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
    if constexpr (kQuantised<Values>) {
      u8* tile = memory_ + kStages * kStageBytes;
      rows<Values>().decode(tile, stage, first_key);
      refill<Values>();
      return tile;
    } else {
      return stage;
    }
  }

  template <bool Values>
  KILN_INLINE void release() {
    if constexpr (!kQuantised<Values>) refill<Values>();
  }

 private:
  template <bool Values>
  static constexpr bool kQuantised = Values ? !kIsFloat<typename C::V> : !kIsFloat<typename C::K>;

  template <bool Values>
  KILN_INLINE const auto& rows() const {
    if constexpr (Values) {
      return values_;
    } else {
      return keys_;
    }
  }

  template <bool Values>
  KILN_INLINE void fetch(int stage) {
    if (ahead_ != 0) {
      rows<Values>().copy(memory_ + stage * kStageBytes, first_key_ + (__ffs(ahead_) - 1) * step_keys_, key_count_);
      if (Values) ahead_ &= ahead_ - 1;
    }
    commit_copies();
  }

  template <bool Values>
  KILN_INLINE void refill() {
    __syncwarp();
    fetch<Values != (kStages % 2 == 1)>(stage_);
    stage_ = stage_ + 1 == kStages ? 0 : stage_ + 1;
  }

  KvRows<typename C::K, C::kKeySize> keys_;
  KvRows<typename C::V, C::kValueSize> values_;
  u8* memory_;
  int step_keys_;  // from one of this warp's steps to its next
  int first_key_ = 0, key_count_ = 0;
  u32 ahead_ = 0;
  int stage_ = 0;
};

}  // namespace kiln::gpu::attention
