// From the sums of the direct kernel's warps to y, where the keys are split over one block or one cluster. A task is up
// to 128 columns of a row. Each block sends its partial to the task's owner, whose shared memory is a microsecond
// nearer than a mailbox.
#pragma once

#include "attention/combine.cuh"
#include "attention/direct_heads.cuh"

#if KILN_HAS_CLUSTER
#include "arch/cluster.cuh"
#endif

namespace kiln::gpu::attention {

template <class C>
class DirectResults {
  static constexpr DirectLayout kLayout = C::kLayout;
  static constexpr int kRows = DirectLayout::kRows, kWarps = kLayout.warps, kTeams = kLayout.teams();
  static constexpr int kTeamBytes = kLayout.team_bytes(), kColumns = kLayout.merged_columns();
  static constexpr int kRowTasks = C::kValueSize / kColumns, kPartialBytes = partial_bytes(kColumns);
  static constexpr int kStatsAt = kLayout.stats_at(), kUnitsAt = kLayout.units_at();
  static constexpr int kInboxAt = kLayout.inbox_at(), kBarrierAt = kLayout.barrier_at();

 public:
  static KILN_INLINE Stats* stats() { return reinterpret_cast<Stats*>(dynamic_shared() + kStatsAt); }

  // All threads call it before the wait for the previous kernel.
  static KILN_INLINE void open(const SplitArguments& a) {
#if KILN_HAS_CLUSTER
    if (!a.clustered) return;
    if (threadIdx.x == 0) {
      const int owned = a.by_splits.quotient(a.operands.rows * kRowTasks + a.splits - 1 - blockIdx.x);
      full().init(1);
      full().arrive_and_expect(owned * a.splits * kPartialBytes);
      fence_barrier_init();
    }
    __syncwarp();
    cluster_arrive();
    cluster_wait();
#endif
  }

  // All threads call it when the teams have left their sums.
  static KILN_INLINE void write(const SplitArguments& a, int warp) {
    if (a.splits > 1 && !a.clustered)
      return combine<C::kValueSize, kRows, kTeams, kTeamBytes, kWarps>(a, dynamic_shared(), stats(), units());
    const Operands& o = a.operands;
    const int tasks = o.rows * kRowTasks;
    __syncthreads();
#pragma unroll 1
    for (int task = warp; task < tasks; task += kWarps) {
      const Merger own = merge_teams<C::kValueSize, kRows, kTeams, kTeamBytes>(
          dynamic_shared(), stats(), task / kRowTasks, column_of(task), scaling_of(o, task));
      a.clustered ? send(a, task, own) : store(o, task, own);
    }
    if (a.clustered) collect(a, warp, tasks);
  }

 private:
  static KILN_INLINE const float* units() { return reinterpret_cast<float*>(dynamic_shared() + kUnitsAt); }
  static KILN_INLINE int column_of(int task) { return task % kRowTasks * kColumns + lane_index() * 4 % kColumns; }
  static KILN_INLINE Scaling scaling_of(const Operands& o, int task) { return {o, units()[task / kRowTasks]}; }

  static KILN_INLINE void store(const Operands& o, int task, const Merger& all) {
    const RowTarget to = StagedHead<C>::target(task / kRowTasks);
    const Scaling scaling = scaling_of(o, task);
    const float4 results = results_of(all, sink_of(o, to.sink, scaling), scaling);
    if (lane_index() * 4 < kColumns && column_of(task) < o.value_size)
      store_four(o, KvHead(o, blockIdx.z, blockIdx.y), task / kRowTasks, column_of(task), to.y + column_of(task),
                 results);
  }

#if KILN_HAS_CLUSTER
  static KILN_INLINE Barrier full() { return {shared_address(dynamic_shared()) + kBarrierAt}; }

  // A partial is its Stats, and then its sums.
  static KILN_INLINE u32 partial(int number) {
    return shared_address(dynamic_shared()) + kInboxAt + number * kPartialBytes;
  }

  static KILN_INLINE void send(const SplitArguments& a, int task, const Merger& own) {
    const int first = a.by_splits.quotient(task) * a.splits, owner = task - first;
    const u32 to = partial(first + blockIdx.x);
    if (lane_index() * 4 < kColumns) send_to_block(owner, to + kUnit + lane_index() * kUnit, own.sum, full());
    if (lane_index() == 0) send_to_block(owner, to, {own.stats.maximum, own.stats.total, 0, 0}, full());
  }

  static KILN_INLINE void collect(const SplitArguments& a, int warp, int tasks) {
    constexpr int kMost = DirectLayout::kMostClusterBlocks;
    const int first = warp * a.splits, task = first + blockIdx.x, split = lane_index() % kMost;
    static_assert(2 * kWarps >= kRows * kRowTasks, "a warp finishes one task at most");
    if (task >= tasks) return;
    full().wait(0);
    Merger all =
        Merger::of<kMost>(split < a.splits ? in_shared<Stats>(partial(first + split)) : Stats{minus_infinity(), 0},
                          scaling_of(a.operands, task));
    KILN_UNROLL
    for (int i = 0; i < kMost; i++)
      all.add(i, i < a.splits ? in_shared<float4>(partial(first + i) + kUnit + lane_index() * kUnit % (4 * kColumns))
                              : float4{});
    store(a.operands, task, all);
  }
#else
  static KILN_INLINE void send(const SplitArguments& /*a*/, int /*task*/, const Merger& /*own*/) {}
  static KILN_INLINE void collect(const SplitArguments& /*a*/, int /*warp*/, int /*tasks*/) {}
#endif
};

}  // namespace kiln::gpu::attention
