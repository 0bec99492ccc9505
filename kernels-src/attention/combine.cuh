// How the split and the portable kernel deal out keys, and put the results together again: first those of a block's
// warps, then, in the blocks of the last splits, those of all blocks. The order is fixed, and so are the bits.
#pragma once

#include "arch/memory.cuh"
#include "arch/warp.cuh"
#include "attention/kv.cuh"
#include "attention/packed_results.cuh"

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

// Asks the L2 cache for a warp's first two steps of 16 keys. That cache is coherent, so this may come before the wait.
// Gives a guess at the cell of this lane's key in the first step.
template <class K, class V>
KILN_INLINE int prefetch_steps(const Operands& o, const KvHead& kv, int first_key, int step_keys) {
  const int key = first_key + lane_index() % 16, guess = kv.guessed_cell(o, key);
#if KILN_PDL
  const bool of_values = lane_index() >= 16;
  const u8* start = of_values ? kv.start(o.v) : kv.start(o.k);
  const i64 stride = of_values ? o.v.token : o.k.token;
  const int bytes = of_values ? bytes_of<V>(o.value_size) : bytes_of<K>(o.key_size);
  const int second = kv.guessed_cell(o, key + step_keys);
#pragma unroll 1
  for (int step = 0; step < 2 && key + step * step_keys < o.keys; step++) {
    const u8* row = start + cell_in(o, step == 0 ? guess : second) * stride;
#pragma unroll 1
    for (int at = 0; at < bytes; at += kCacheLine) prefetch_line(row + at);
  }
#endif
  return guess;
}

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
  KILN_INLINE Mailbox(const SplitArguments& a, u32 index) : splits_(a.splits) {
    float4* const units = reinterpret_cast<float4*>(a.mailboxes) + index * a.splits * kUnits;
    stats_ = opaque(units + lane_index() * kUnits);
    sums_ = opaque(units + 1 + lane_index() % (Columns / 4));
  }

  KILN_INLINE void post(int split, const Merger& part) const {
    if (lane_index() < Columns / 4) store_coherent(sums_ + split * kUnits, part.sum);
    if (lane_index() == split) store_coherent(stats_, {part.stats.maximum, part.stats.total, 0, 0});
  }

  // Waits for all splits.
  [[nodiscard]] KILN_INLINE Merger collect(const Scaling& scaling) const {
    Merger all;
    float4 own{minus_infinity(), 0, 0, 0};
    const float4* sums = sums_;
#pragma unroll 1
    for (int first = 0; first < splits_; first += kBatch, sums += kBatch * kUnits) {
      const int count = splits_ - first;
      float4 parts[kBatch];
      for (bool missing = true; missing;) {
        if (first == 0 && lane_index() < splits_) own = load_coherent(stats_);
        u32 top = 0;
        each_part(count, [&](int i) { parts[i] = i < count ? load_coherent(sums + i * kUnits) : float4{}; });
        each_part(count, [&](int i) { top = greater(top, top_word(parts[i])); });
        missing = __any_sync(kAllLanes, greater(top, top_word(own)) == kEmpty);
      }
      if (first == 0) all = Merger::of<kMaxSplits>({own.x, own.y}, scaling);
      each_part(count, [&](int i) { all.add(first + i, parts[i]); });
    }
    return all;
  }

  KILN_INLINE void clear() const {
    const float4 empty{as_float(kEmpty), as_float(kEmpty), as_float(kEmpty), as_float(kEmpty)};
    if (lane_index() < splits_) store_coherent(stats_, empty);
#pragma unroll 4
    for (int i = 0; i < splits_; i++) store_coherent(sums_ + i * kUnits, empty);
  }

 private:
  static KILN_INLINE u32 top_word(float4 v) {
    return greater(greater(as_bits(v.x), as_bits(v.y)), greater(as_bits(v.z), as_bits(v.w)));
  }

  // Four at a time, so that few splits take few instructions.
  template <class Visit>
  static KILN_INLINE void each_part(int count, Visit visit) {
    KILN_UNROLL
    for (int i = 0; i < kBatch; i++) {
      if (i % 4 == 0 && i > 0 && i >= count) return;
      visit(i);
    }
  }

  float4* stats_;  // of the split with this lane's number
  float4* sums_;   // this lane's columns of the first split
  int splits_;
};

// Every warp, or team of warps, has left its sums at the start of its own memory, and its Stats at `stats`.
template <int Size, int Rows, int Teams, int TeamBytes>
KILN_INLINE Merger merge_teams(const u8* sums, const Stats* stats, int row, int column, const Scaling& scaling) {
  Merger all = Merger::of<Teams>(stats[lane_index() % Teams * Rows + row], scaling);
  KILN_UNROLL
  for (int team = 0; team < Teams; team++)
    all.add(team, *reinterpret_cast<const float4*>(sums + team * TeamBytes + 4 * sum_index<Size>(row, column)));
  return all;
}

// A lane's four results, once all keys are in.
KILN_INLINE float4 results_of(const Merger& all, Stats sink, const Scaling& scaling) {
  const Union whole(all.stats, sink, scaling);
  const float factor = whole.first * whole.normaliser();
  return {all.sum.x * factor, all.sum.y * factor, all.sum.z * factor, all.sum.w * factor};
}

// From what merge_teams() reads to y.
template <int Size, int Rows, int Teams, int TeamBytes, int Warps = Teams>
KILN_INLINE void combine(const SplitArguments& a, const u8* sums, const Stats* stats, const float* units) {
  constexpr int kColumns = lesser(Size, kMergeColumns), kRowTasks = Size / kColumns;
  const Operands& o = a.operands;
  const SplitPlace<Rows> place(a);
  const int tasks = lesser(Rows, o.rows - place.first_row) * kRowTasks;
  const u32 first_task = ((place.kv.sequence * o.kv_heads + place.kv.index) * o.rows + place.first_row) * kRowTasks;

  const int warp = warp_uniform(threadIdx.x / kWarpSize);
  const auto column_of = [](int task) { return task % kRowTasks * kColumns + lane_index() * 4 % kColumns; };
  const auto of_block = [&](int task, const Scaling& scaling) {
    return merge_teams<Size, Rows, Teams, TeamBytes>(sums, stats, task / kRowTasks, column_of(task), scaling);
  };

  __syncthreads();
#pragma unroll 1
  for (int task = warp; task < tasks && a.splits > 1; task += Warps)
    Mailbox<kColumns>(a, first_task + task).post(place.split, of_block(task, Scaling(o, units[task / kRowTasks])));

  // The blocks that wait are the last to start.
  const int collector = a.splits - 1 - place.split;
#pragma unroll 1
  for (int task = collector * Warps + warp; task < tasks && collector < a.collectors; task += a.collectors * Warps) {
    const int row = task / kRowTasks, column = column_of(task);
    const Scaling scaling(o, units[row]);
    const Mailbox<kColumns> mailbox(a, first_task + task);
    const Row where(o, place.kv, place.first_row + row);
    const Stats sink = sink_of(o, where, scaling);
    float* const y = opaque(where.in(o.y, place.kv) + column);
    const Merger all = a.splits > 1 ? mailbox.collect(scaling) : of_block(task, scaling);

    const float4 results = results_of(all, sink, scaling);
    if (lane_index() * 4 < kColumns && column < o.value_size)
      store_four(o, place.kv, place.first_row + row, column, y, results);
    if (a.splits > 1) mailbox.clear();
  }
}

}  // namespace kiln::gpu::attention
