// What the two tile kernels share: their configuration, where an item's data lie, and how a range ends.
#pragma once

#include "arch/memory.cuh"
#include "arch/signal.cuh"
#include "attention/packed_results.cuh"
#include "attention/schedule.cuh"
#include "attention/softmax.cuh"

namespace kiln::gpu::attention {

template <class KeyFormat, class ValueFormat, int KeySize, int ValueSize, int Rows, int Keys, int Stages>
struct TileConfig {
  using K = KeyFormat;
  using V = ValueFormat;
  static constexpr TileLayout kLayout{KeySize, ValueSize, Rows, Keys, Stages};
  static constexpr int kKeySize = KeySize, kValueSize = ValueSize, kRows = Rows, kKeys = Keys, kStages = Stages;
  static constexpr int kThreads = kLayout.threads();
  static constexpr int kKeyTileBytes = kLayout.key_tile_bytes(), kValueTileBytes = kLayout.value_tile_bytes();
};

// The keys of a tile; its values follow them.
template <class C>
KILN_INLINE u8* packed_tile(const PassArguments& a, u32 head_in_pass, int tile) {
  return a.packed + u64{head_in_pass * a.key_tiles + tile} * (C::kKeyTileBytes + C::kValueTileBytes);
}

template <class C>
struct Item {
  u32 head_in_pass;
  int first_row;
  KvHead kv;

  KILN_INLINE Item(const PassArguments& a, u32 item)
      : head_in_pass(item / a.row_tiles),
        first_row(a.first_row + item % a.row_tiles * C::kRows),
        kv(a.operands, a.first_head + head_in_pass) {}
};

// The sums that one warp of a share hands over, in its lanes' own order.
template <class C>
class Handover {
  static constexpr int kTiles = C::kValueSize / 8, kWarps = C::kLayout.warps();
  static constexpr int kBytes = C::kLayout.warp_partial_bytes();

 public:
  KILN_INLINE Handover(const PassArguments& a, int share, int warp)
      : own_(reinterpret_cast<float4*>(a.partials + (share * kWarps + warp) * kBytes) + lane_index()),
        flag_(a.flags + share * kWarps + warp) {}

  KILN_INLINE void give(const Softmax<C::kValueSize>& s) const {
    KILN_UNROLL
    for (int i = 0; i < kTiles; i++) own_[i * kWarpSize] = {s.sums[i][0], s.sums[i][1], s.sums[i][2], s.sums[i][3]};
    own_[kTiles * kWarpSize] = {s.stats[0].maximum, s.stats[0].total, s.stats[1].maximum, s.stats[1].total};
    raise_flag(flag_);
  }

  KILN_INLINE void add_to(Softmax<C::kValueSize>& s) const {
    take_flag(flag_);
    const float4 stats = __ldcg(own_ + kTiles * kWarpSize);
    const Union top(s.stats[0], {stats.x, stats.y}, s.scaling[0]), low(s.stats[1], {stats.z, stats.w}, s.scaling[1]);
    s.stats[0] = top.stats, s.stats[1] = low.stats;
    if constexpr (C::kStages > 0) {
      scale_then_add(s.sums, top, low);
    } else {
      blend(s.sums, top, low);
    }
  }

 private:
  // These two do the same. With the largest head, the first spills least beside mma.sync, and the second beside wgmma.
  KILN_INLINE void blend(float (&sums)[kTiles][4], const Union& top, const Union& low) const {
    KILN_UNROLL
    for (int i = 0; i < kTiles; i++) {
      if (i == 16) __syncwarp();  // or all would be loaded at once
      const float4 other = __ldcg(own_ + i * kWarpSize);
      float(&sum)[4] = sums[i];
      sum[0] = sum[0] * top.first + other.x * top.second, sum[1] = sum[1] * top.first + other.y * top.second;
      sum[2] = sum[2] * low.first + other.z * low.second, sum[3] = sum[3] * low.first + other.w * low.second;
    }
  }

  KILN_INLINE void scale_then_add(float (&sums)[kTiles][4], const Union& top, const Union& low) const {
    KILN_UNROLL
    for (int i = 0; i < 4 * kTiles; i++) sums[i / 4][i % 4] *= i % 4 < 2 ? top.first : low.first;
    const float4* from = own_;
    KILN_UNROLL
    for (int i = 0; i < kTiles; i++) {
      // The assembler cannot know that this adds 0, so it loads no more than eight at once.
      if (kTiles > 16 && i > 0 && i % 8 == 0) from += as_bits(sums[i - 1][3]) & (blockDim.z - 1);
      const float4 other = __ldcg(from + i * kWarpSize);
      float(&sum)[4] = sums[i];
      sum[0] = fmaf(other.x, top.second, sum[0]), sum[1] = fmaf(other.y, top.second, sum[1]);
      sum[2] = fmaf(other.z, low.second, sum[2]), sum[3] = fmaf(other.w, low.second, sum[3]);
    }
  }

  float4* own_;
  u32* flag_;
};

// Each pass leaves finished results in y, and their Stats in scratch memory, for the next pass to go on from.
template <class C>
KILN_INLINE void store_results(const PassArguments& a, u32 item, int warp, Softmax<C::kValueSize>& s) {
  const Operands& o = a.operands;
  const Item<C> place(a, item);
  const bool resumes = a.first_key > 0, pauses = a.first_key + a.key_tiles * C::kKeys < o.keys;
  KILN_UNROLL
  for (int r = 0; r < 2; r++) {
    const int in_tile = warp * kWarpRows + s.own_row(r), column = lane_index() % 4 * 2;
    const Row row(o, place.kv, place.first_row + in_tile);
    Stats* carry = reinterpret_cast<Stats*>(a.carries) + item * C::kRows + in_tile;
    const Stats before = resumes ? *carry : sink_of(o, row, s.scaling[r]);
    const Union all(s.stats[r], before, s.scaling[r]);
    __syncwarp();
    if (pauses && column == 0) *carry = all.stats;

    const int columns = place.first_row + in_tile < o.rows ? o.value_size : 0;
    const float factor = all.first * all.normaliser(), old_factor = before.total * all.second * all.normaliser();
    if (C::kStages > 0 && o.packed_y.image != nullptr) {
      const PackedRow packed(o, place.kv.sequence, row);
      if (columns > 0) packed.store_unit(column);
      KILN_UNROLL
      for (int i = 0; i < C::kValueSize / 8; i++) {
        if (8 * i < columns) packed.store(8 * i + column, s.sums[i][2 * r] * factor, s.sums[i][2 * r + 1] * factor);
      }
      continue;
    }
    float2* y = reinterpret_cast<float2*>(row.in(o.y, place.kv) + column);
    constexpr int kBatch = lesser(C::kValueSize / 8, 16);
    KILN_UNROLL
    for (int first = 0; first < C::kValueSize / 8; first += kBatch) {
      float2 old[kBatch] = {};
      KILN_UNROLL
      for (int i = first; i < first + kBatch; i++) {
        if (resumes && 8 * i < columns) old[i - first] = y[4 * i];
      }
      KILN_UNROLL
      for (int i = first; i < first + kBatch; i++) {
        const float2 result{s.sums[i][2 * r] * factor + old[i - first].x * old_factor,
                            s.sums[i][2 * r + 1] * factor + old[i - first].y * old_factor};
        if (8 * i < columns) y[4 * i] = result;
      }
    }
  }
}

// After the first pass, an item that sees none of the keys already has its results.
KILN_INLINE bool has_work(const PassArguments& a, const Range& range) { return range.steps > 0 || a.first_key == 0; }

// The range that leads an item is the last of its share, and the others are the first of theirs: it seldom waits.
template <class C>
KILN_INLINE void finish_range(const PassArguments& a, const Range& range, int warp, Softmax<C::kValueSize>& softmax) {
  softmax.gather_totals();
  if (!range.leads) return Handover<C>(a, own_share(), warp).give(softmax);
  if (!range.whole) {
#pragma unroll 1
    for (int share = own_share() + 1; a.starts[share] / kMaxPassTiles == range.item; share++) {
      Handover<C>(a, share, warp).add_to(softmax);
    }
  }
  store_results<C>(a, range.item, warp, softmax);
}

}  // namespace kiln::gpu::attention
