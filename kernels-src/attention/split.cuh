// Attention for few queries, which is bound by memory. A block has 16 rows, and every warp its own keys, which it reads
// straight from the cache.
#pragma once

#include "attention/combine.cuh"
#include "attention/kv_ring.cuh"
#include "attention/queries.cuh"
#include "kiln/pdl.cuh"
#if KILN_HAS_MMA_K8
#include "attention/warp_products.cuh"
#else
#include "attention/warp_products_volta.cuh"
#endif

namespace kiln::gpu::attention {

template <class KeyFormat, class ValueFormat, int KeySize, int ValueSize, int Warps, bool Deep>
struct SplitConfig {
  using K = KeyFormat;
  using V = ValueFormat;
  static constexpr int kKeySize = KeySize, kValueSize = ValueSize;
  static constexpr SplitLayout kLayout{KeySize, ValueSize, Warps, Deep, bytes_of<K>(KeySize), bytes_of<V>(ValueSize)};
  static constexpr int kThreads = kLayout.threads();
  // With room for two blocks, those of the next launch wait on the multiprocessor.
  static constexpr int kBlocks = Deep && KeySize <= (kLayout.decoded_bytes() > 0 ? 64 : 128) ? 2 : 1;
};

// A weight of zero does not stop a NaN on the tensor cores. So a value that is not finite becomes zero, and spoils
// just the rows that give it weight.
template <class V, int Size>
KILN_INLINE void contain_bad_values(u8* tile, const float (&weights)[2][4], Stats (&stats)[2]) {
  const auto own_unit = [&](int i) -> Unit& {
    return *reinterpret_cast<Unit*>(tile + tile_offset(16, lane_index() % 16, 2 * i + lane_index() / 16));
  };
  bool finite = true;
#pragma unroll 4
  for (int i = 0; i < Size / 16; i++) finite &= is_finite<V>(own_unit(i));
  const u32 bad_lanes = __ballot_sync(kAllLanes, !finite);
  if (bad_lanes == 0) return;

#pragma unroll 1
  for (int i = 0; i < Size / 16 && !finite; i++) own_unit(i) = {};
  const u32 bad_keys = (bad_lanes | bad_lanes >> 16) >> (lane_index() % 4 * 2);
  KILN_UNROLL
  for (int i = 0; i < 8; i++) {
    if ((bad_keys >> (i / 4 * 8 + i % 2) & 1) != 0 && weights[i / 4][i % 4] != 0)
      stats[i % 4 / 2].total = not_a_number();
  }
  __syncwarp();
}

template <class C>
KILN_INLINE void attend_step(const Operands& o, Softmax<C::kValueSize>& softmax, KvRing<C>& ring, const u8* queries,
                             int first_key, bool mixed) {
  float scores[2][4], decay[2];
  multiply_keys<typename C::K, C::kKeySize>(scores, queries, ring.template acquire<false>(first_key));
  ring.template release<false>();
  softmax.template weigh<2>(o, scores, first_key, mixed, decay);
  shrink_sums(softmax, decay);

  u8* values = ring.template acquire<true>(first_key);
  if (mixed) contain_bad_values<typename C::V, C::kValueSize>(values, scores, softmax.stats);
  multiply_values<typename C::V>(softmax.sums, scores, values);
  ring.template release<true>();
}

template <int Size>
KILN_INLINE void leave_sums(Softmax<Size>& softmax, int rows, float* sums, Stats* stats) {
  settle_sums(softmax);
  softmax.gather_totals();
  KILN_UNROLL
  for (int r = 0; r < 2; r++) {
    const int row = softmax.own_row(r);
    if (row >= rows) break;
    if (lane_index() % 4 == 0) stats[row] = softmax.stats[r];
    KILN_UNROLL
    for (int i = 0; i < Size / 8; i++) {
      float* to = sums + sum_index<Size>(row, i % 4 * 8 + lane_index() % 4 * 2) + i / 4 * 32;
      *reinterpret_cast<float2*>(to) = {softmax.sums[i][2 * r], softmax.sums[i][2 * r + 1]};
    }
  }
}

template <class C>
KILN_INLINE void run_split(const SplitArguments& a) {
  constexpr SplitLayout kLayout = C::kLayout;
  constexpr int kRows = SplitLayout::kRows, kKeys = SplitLayout::kStepKeys;
  static_assert(kLayout.bytes() == KILN_SHARED_BYTES);
  const Operands& o = a.operands;
  const int warp = warp_uniform(threadIdx.x / kWarpSize);
  u8* const shared = dynamic_shared();
  u8* const own = shared + warp * kLayout.warp_bytes();
  u8* const queries = shared + kLayout.queries_at();
  Stats* const stats = reinterpret_cast<Stats*>(shared + kLayout.stats_at());
  float* const units = reinterpret_cast<float*>(shared + kLayout.units_at());

  SplitPlace<kRows> place(a);
  const int step_keys = a.splits * kLayout.warps * kKeys;
  int first_key = place.first_step(a, warp) * kKeys;
  KvRing<C> ring(o, place.kv, own, step_keys);
  // A round has a step for each lane, which looks at its part of the mask.
  const auto begin_round = [&](int guess) -> Sight<u32> {
    if (first_key >= place.kv.keys) return {};
    const int listed = ring.listed_cell(first_key);
    ring.begin_round(first_key, guess);
    const int own_key = first_key + lane_index() * step_keys;
    const Sight<bool> sight = survey<2>(o, place.kv, place.first_row, kRows, own_key, kKeys, own_key, 0, 1);
    const u32 live = __ballot_sync(kAllLanes, sight.live);
    if (__any_sync(kAllLanes, listed != guess)) ring.begin_round(first_key, listed);
    ring.fill(live & ~1U);
    return {live | 1, __ballot_sync(kAllLanes, sight.mixed)};
  };
  const int guess = prefetch_steps<typename C::K, typename C::V>(o, place.kv, first_key, step_keys);
  wait_for_previous_kernel();
  allow_next_kernel();

  prefetch_queries<kRows>(o, place.kv, place.first_row);
  place.kv.count_keys(o);
  Sight<u32> round = begin_round(guess);
  // The first rows go to the last warps, which are the last to get keys.
  stage_queries<typename C::K, C::kKeySize, kRows, C::kThreads>(o, place.kv, place.first_row,
                                                                C::kThreads - 1 - threadIdx.x, queries, units);
  __syncthreads();
  Softmax<C::kValueSize> softmax(o, place.kv, place.first_row, units);

  while (round.live != 0) {
    const int step = __ffs(round.live) - 1;
    attend_step(o, softmax, ring, queries, first_key + step * step_keys, (round.mixed >> step & 1) != 0);
    round.live &= round.live - 1;
    if (round.live == 0) {
      first_key += kWarpSize * step_keys;
      round = begin_round(ring.listed_cell(first_key));
    }
  }

  leave_sums(softmax, o.rows - place.first_row, reinterpret_cast<float*>(own), stats + warp * kRows);
  combine<C::kValueSize, kRows, kLayout.warps, kLayout.warp_bytes()>(a, shared, stats, units);
}

template <class C>
__global__ void __launch_bounds__(C::kThreads, C::kBlocks) split(const SplitArguments a) {
  run_split<C>(a);
}

}  // namespace kiln::gpu::attention
