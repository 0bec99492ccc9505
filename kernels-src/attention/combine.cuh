// How the split and the portable kernel deal out keys, and put the results together again: first those of a block's
// warps, then, in the block of the last split, those of all blocks. The order is fixed, and so are the bits.
#pragma once

#include "arch/memory.cuh"
#include "arch/warp.cuh"
#include "attention/rows.cuh"

namespace kiln::gpu::attention {

// Steps go round the blocks and then the warps, so each gets its part of any masked stretch, whatever the length.
template <int Rows>
struct SplitPlace {
  int first_row;
  int split;
  KvHead kv;

  explicit KILN_INLINE SplitPlace(const SplitArguments& a)
      : first_row(a.by_splits.quotient(blockIdx.x) * Rows),
        split(blockIdx.x - first_row / Rows * a.splits),
        kv(a.operands, blockIdx.z, blockIdx.y) {}

  [[nodiscard]] KILN_INLINE int first_step(const SplitArguments& a, int warp) const { return warp * a.splits + split; }
};

// Where a warp leaves a row's sum, in floats. The twist spreads a fragment's rows over the banks.
template <int Size>
KILN_INLINE int sum_index(int row, int column) {
  return row * Size + (column ^ row % 4 * 8);
}

// A warp merges 128 columns of a row. Lane i has the Stats of part i, and every lane four columns of each part.
struct Merger {
  Stats stats;
  float own_factor;
  float4 sum{};

  // Lanes past the last part give that of no keys.
  template <int Parts>
  static KILN_INLINE Merger of(Stats own, const Scaling& scaling) {
    const float maximum = lane_max<Parts>(own.maximum);
    const float factor = scaling.decay(own.maximum, Scaling::base_of(maximum));
    return {{maximum, lane_sum<Parts>(factor * own.total)}, factor};
  }

  KILN_INLINE void add(int part, float4 columns) {
    const float factor = __shfl_sync(kAllLanes, own_factor, part);
    sum.x += factor * columns.x, sum.y += factor * columns.y, sum.z += factor * columns.z, sum.w += factor * columns.w;
  }
};

// The partials of up to 128 columns of a row, one from each split. Arithmetic never gives a word with all bits set, so
// the data are their own signal, and no fence is needed.
template <int Columns>
class Mailbox {
  static constexpr int kUnits = Columns / 4 + 1, kBatch = 16;
  static constexpr u32 kEmpty = 0xffffffffU;
  static_assert(kUnits * kUnit == partial_bytes(Columns));

 public:
  KILN_INLINE Mailbox(const SplitArguments& a, u32 index)
      : units_(reinterpret_cast<float4*>(a.mailboxes) + index * a.splits * kUnits), splits_(a.splits) {}

  KILN_INLINE void post(int split, const Merger& part) const {
    if (lane_index() < Columns / 4) store_coherent(units_ + split * kUnits + 1 + lane_index(), part.sum);
    if (lane_index() == 0) store_coherent(units_ + split * kUnits, {part.stats.maximum, part.stats.total, 0, 0});
  }

  // Waits for all splits, and empties the box.
  [[nodiscard]] KILN_INLINE Merger collect(const Scaling& scaling) const {
    float4* const stats = units_ + lane_index() * kUnits;
    float4* const sums = units_ + 1 + lane_index() % (Columns / 4);
    Merger all;
#pragma unroll 1
    for (int first = 0; first < splits_; first += kBatch) {
      float4 own{minus_infinity(), 0, 0, 0}, parts[kBatch] = {};
      for (bool missing = true; missing;) {
        if (first == 0 && lane_index() < splits_) own = load_coherent(stats);
        KILN_UNROLL
        for (int i = 0; i < kBatch; i++) {
          if (first + i < splits_) parts[i] = load_coherent(sums + (first + i) * kUnits);
        }
        u32 top = top_word(own);
        KILN_UNROLL
        for (const float4& part : parts) top = greater(top, top_word(part));
        missing = __any_sync(kAllLanes, top == kEmpty);
      }
      if (first == 0) all = Merger::of<kMaxSplits>({own.x, own.y}, scaling);
      KILN_UNROLL
      for (int i = 0; i < kBatch; i++) all.add(first + i, parts[i]);
    }
    __syncwarp();
#pragma unroll 4
    for (int i = lane_index(); i < splits_ * kUnits; i += kWarpSize) {
      reinterpret_cast<uint4*>(units_)[i] = {kEmpty, kEmpty, kEmpty, kEmpty};
    }
    return all;
  }

 private:
  static KILN_INLINE u32 top_word(float4 v) {
    return greater(greater(as_bits(v.x), as_bits(v.y)), greater(as_bits(v.z), as_bits(v.w)));
  }

  float4* units_;
  int splits_;
};

// Every warp has left its sums at the start of its own memory, and its Stats at `stats`.
template <int Size, int Rows, int Warps, int WarpBytes>
KILN_INLINE void combine(const SplitArguments& a, const u8* sums, const Stats* stats, const float* units) {
  constexpr int kColumns = lesser(Size, kMergeColumns), kRowTasks = Size / kColumns;
  const Operands& o = a.operands;
  const SplitPlace<Rows> place(a);
  const int tasks = lesser(Rows, o.rows - place.first_row) * kRowTasks;
  const u32 first_task = ((place.kv.sequence * o.kv_heads + place.kv.index) * o.rows + place.first_row) * kRowTasks;

  __syncthreads();
#pragma unroll 1
  for (int task = warp_uniform(threadIdx.x / kWarpSize); task < tasks; task += Warps) {
    const int row = task / kRowTasks, column = task % kRowTasks * kColumns + lane_index() * 4 % kColumns;
    const Scaling scaling(o, units[row]);
    Merger all = Merger::of<Warps>(stats[lane_index() % Warps * Rows + row], scaling);
    KILN_UNROLL
    for (int warp = 0; warp < Warps; warp++) {
      all.add(warp, *reinterpret_cast<const float4*>(sums + warp * WarpBytes + 4 * sum_index<Size>(row, column)));
    }

    const Mailbox<kColumns> mailbox(a, first_task + task);
    if (a.splits > 1) mailbox.post(place.split, all);
    // The block that waits starts after those that it waits for.
    if (place.split != a.splits - 1) continue;
    const Row where(o, place.kv, place.first_row + row);
    const Stats sink = sink_of(o, where, scaling);
    if (a.splits > 1) all = mailbox.collect(scaling);

    const Union whole(all.stats, sink, scaling);
    const float factor = whole.first * whole.normaliser();
    if (lane_index() * 4 < kColumns && column < o.value_size) {
      *reinterpret_cast<float4*>(where.in(o.y, place.kv) + column) = {all.sum.x * factor, all.sum.y * factor,
                                                                      all.sum.z * factor, all.sum.w * factor};
    }
  }
}

}  // namespace kiln::gpu::attention
