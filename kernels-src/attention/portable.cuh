// Attention in f32, for any GPU. A block has 8 rows, and every warp its own keys, 32 at a time: a lane takes one key
// for the scores, and eight columns for the sums.
#pragma once

#include "arch/warp.cuh"
#include "attention/combine.cuh"
#include "attention/kv.cuh"
#include "attention/mask.cuh"
#include "kiln/pdl.cuh"

namespace kiln::gpu::attention {

template <class KeyFormat, class ValueFormat, int KeySize, int ValueSize>
struct PortableConfig {
  using K = KeyFormat;
  using V = ValueFormat;
  static constexpr int kKeySize = KeySize, kValueSize = ValueSize;
  static constexpr int kThreads = PortableLayout{KeySize, ValueSize}.threads();
};

template <class C>
struct PortableWarp {
  static constexpr int kRows = PortableLayout::kRows, kRowLanes = C::kValueSize / 8;

  struct alignas(kUnit) Eight {
    float values[8];
  };

  float sums[kRows][8] = {};
  Stats stats[kRows];  // each total is that of this lane's keys

  // `queries` is [unit][row].
  static KILN_INLINE void multiply_key(float (&scores)[kRows], const Eight* queries, const u8* key, int units) {
#pragma unroll 2
    for (int unit = 0; unit < units; unit++) {
      float columns[8];
      load_floats<typename C::K>(columns, key, unit);
      KILN_UNROLL
      for (int r = 0; r < kRows; r++) {
        const Eight query = queries[unit * kRows + r];
        KILN_UNROLL
        for (int i = 0; i < 8; i++) scores[r] += query.values[i] * columns[i];
      }
    }
  }

  KILN_INLINE float weigh(int r, float score, const Scaling& scaling) {
    const float maximum = fmaxf(stats[r].maximum, lane_max(score)), base = Scaling::base_of(maximum);
    const float decay = scaling.decay(stats[r].maximum, base), weight = scaling.weight(score, base);
    stats[r] = {maximum, stats[r].total * decay + weight};
    KILN_UNROLL
    for (float& sum : sums[r]) sum *= decay;
    return weight;
  }

  // A value that is not finite reaches only the rows that give it weight.
  KILN_INLINE void add_value(const Eight weights, const u8* value) {
    float columns[8], poison = 0;
    load_floats<typename C::V>(columns, value, lane_index() % kRowLanes);
    KILN_UNROLL
    for (const float column : columns) poison = fmaf(column, 0, poison);
    if (poison == 0) {
      KILN_UNROLL
      for (int i = 0; i < 8 * kRows; i++) sums[i / 8][i % 8] += weights.values[i / 8] * columns[i % 8];
    } else {
      KILN_UNROLL
      for (int r = 0; r < kRows; r++) stats[r].total += weights.values[r] != 0 ? poison : 0;
    }
  }

  KILN_INLINE void leave(float* to, Stats* to_stats) {
    KILN_UNROLL
    for (int r = 0; r < kRows; r++) {
      stats[r].total = lane_sum(stats[r].total);
      if (lane_index() == 0) to_stats[r] = stats[r];
      Eight row;
      KILN_UNROLL
      for (int i = 0; i < 8; i++) {
        row.values[i] = sums[r][i];
        KILN_UNROLL
        for (int distance = kRowLanes; distance < kWarpSize; distance *= 2) {
          row.values[i] += __shfl_xor_sync(kAllLanes, row.values[i], distance);
        }
      }
      if (lane_index() < kRowLanes) *reinterpret_cast<Eight*>(to + sum_index<C::kValueSize>(r, 8 * lane_index())) = row;
    }
  }
};

template <class C>
KILN_INLINE void run_portable(const SplitArguments& a) {
  using Warp = PortableWarp<C>;
  using Eight = typename Warp::Eight;
  constexpr PortableLayout kLayout{C::kKeySize, C::kValueSize};
  constexpr int kRows = PortableLayout::kRows, kKeys = PortableLayout::kStepKeys;
  static_assert(kLayout.bytes() == KILN_SHARED_BYTES);
  const Operands& o = a.operands;
  const int warp = threadIdx.x / kWarpSize, lane = lane_index();
  u8* const shared = dynamic_shared();
  Eight* const weights = reinterpret_cast<Eight*>(shared) + warp * kKeys;
  Eight* const queries = reinterpret_cast<Eight*>(shared + kLayout.queries_at());
  Stats* const stats = reinterpret_cast<Stats*>(shared + kLayout.stats_at());
  RowMask* const masks = reinterpret_cast<RowMask*>(shared + kLayout.masks_at());
  float* const units = reinterpret_cast<float*>(shared + kLayout.units_at());

  SplitPlace<kRows> place(a);
  KvHead& kv = place.kv;
  const Scaling scaling(o, o.unit);
  wait_for_previous_kernel();
  allow_next_kernel();

  kv.count_keys(o);
  const Row own_row(o, kv, place.first_row + lane % kRows);
  for (int unit = threadIdx.x / kRows; unit < o.key_size / 8; unit += C::kThreads / kRows) {
    Eight query = reinterpret_cast<const Eight*>(own_row.in(o.q, kv))[unit];
    KILN_UNROLL
    for (float& value : query.values) value *= o.query_factor;
    queries[unit * kRows + lane % kRows] = query;
  }
  if (threadIdx.x < kRows) masks[lane] = RowMask(o, kv, own_row, scaling), units[lane] = o.unit;
  __syncthreads();

  Warp state;
  KILN_UNROLL
  for (Stats& row : state.stats) row = {minus_infinity(), 0};
  const int limit = masks[kRows - 1].limit;
  for (int first = place.first_step(a, warp) * kKeys; first < limit; first += a.splits * kLayout.warps() * kKeys) {
    const int key = first + lane;
    float biases[kRows], scores[kRows] = {};
    bool seen = false;
    KILN_UNROLL
    for (int r = 0; r < kRows; r++) {
      biases[r] = masks[r].bias(o, key);
      seen |= biases[r] != minus_infinity();
    }
    if (!__any_sync(kAllLanes, seen)) continue;

    if (seen)
      Warp::multiply_key(scores, queries, kv.start(o.k) + cell_in(o, kv.listed_cell(o, key)) * o.k.token,
                         o.key_size / 8);
    Eight own;
    KILN_UNROLL
    for (int r = 0; r < kRows; r++) {
      const float score = o.softcap != 0 ? scaling.capped(o, scores[r]) : scores[r];
      own.values[r] = state.weigh(r, masks[r].biased(score, biases[r]), scaling);
    }
    weights[lane] = own;
    __syncwarp();
    const int count = lane % Warp::kRowLanes * 8 < o.value_size ? lesser(kKeys, limit - first) : 0;
#pragma unroll 2
    for (int i = lane / Warp::kRowLanes; i < count; i += kWarpSize / Warp::kRowLanes) {
      state.add_value(weights[i], kv.start(o.v) + cell_in(o, kv.listed_cell(o, first + i)) * o.v.token);
    }
    __syncwarp();
  }

  __syncthreads();
  state.leave(reinterpret_cast<float*>(shared + warp * kLayout.warp_bytes()), stats + warp * kRows);
  combine<C::kValueSize, kRows, kLayout.warps(), kLayout.warp_bytes()>(a, shared, stats, units);
}

template <class C>
__global__ void __launch_bounds__(C::kThreads) portable(const SplitArguments a) {
  run_portable<C>(a);
}

}  // namespace kiln::gpu::attention
