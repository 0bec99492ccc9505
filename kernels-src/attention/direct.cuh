// Attention for the up to eight rows of one token, over a cache of 16-bit floats. What counts here is the time from the
// previous kernel's end to this one's, so every warp loads its own keys, values and queries straight into fragments,
// and all that needs no data is done before the wait.
//
// A step has 16 keys. Lane 4g + t has the scores of row g for keys 4t to 4t + 3, and the values of those keys. The
// second product is transposed, so that eight rows fill it: the lane has 1/8 of the sums of rows 2t and 2t + 1.
//
// A head of 256 is too wide for one warp's registers. Two warps then take the same keys, each with half of the columns,
// and add up their scores.
#pragma once

#include "arch/signal.cuh"
#include "attention/combine.cuh"
#include "attention/queries.cuh"
#include "attention/warp_products.cuh"
#include "kiln/pdl.cuh"

namespace kiln::gpu::attention {

template <class KeyFormat, class ValueFormat, int KeySize, int ValueSize, int Warps>
struct DirectConfig {
  using K = KeyFormat;
  using V = ValueFormat;
  static constexpr int kKeySize = KeySize, kValueSize = ValueSize;
  static constexpr DirectLayout kLayout{KeySize, ValueSize, Warps};
  static constexpr int kThreads = kLayout.threads();
};

// A lane's units of Keys keys, each key being shared by Lanes lanes. Columns past the head size stay zeros, and keys
// past the last repeat it.
template <int Size, int Keys, int Lanes>
struct Fragments {
  static constexpr int kUnits = Size / 8 / Lanes;
  Unit units[Keys][kUnits] = {};
  const Unit* rows[Keys];
  const u8* start;
  int columns;

  KILN_INLINE Fragments(const u8* head, int size, int lane) : start(head + lane * kUnit), columns(size - 8 * lane) {}

  // Lane i has the cell of the step's key i.
  KILN_INLINE void aim(u32 cell, i64 stride, int first_key, int key_step) {
    KILN_UNROLL
    for (int i = 0; i < Keys; i++) {
      rows[i] = opaque(
          reinterpret_cast<const Unit*>(start + __shfl_sync(kAllLanes, cell, first_key + i * key_step) * stride));
    }
  }

  KILN_INLINE void load() {
    KILN_UNROLL
    for (int i = 0; i < Keys * kUnits; i++) {
      const int key = i / kUnits, unit = i % kUnits;
      if (unit * Lanes * 8 < columns) load_once(units[key][unit].pairs, rows[key] + unit * Lanes);
    }
  }
};

// Swaps four numbers a lane between the two warps that share their keys.
class Partner {
 public:
  KILN_INLINE Partner(u8* memory, int warp)
      : stages_(reinterpret_cast<float4*>(memory)), barrier_(1 + warp / 2), own_(2 * threadIdx.x) {}

  // Two stages take turns, so one barrier is enough.
  KILN_INLINE float4 swap(float4 values) {
    own_ ^= 1;
    stages_[place(own_)] = values;
    sync_at(barrier_, 2 * kWarpSize);
    return stages_[place(own_ ^ 2 * kWarpSize)];
  }

 private:
  static KILN_INLINE int place(int number) { return number % 2 * blockDim.x + number / 2; }

  float4* stages_;
  int barrier_;
  u32 own_;
};

template <class C>
class DirectWarp {
  using K = typename C::K;
  using V = typename C::V;
  static constexpr int kSlices = C::kLayout.slices();
  static constexpr int kKeySize = C::kKeySize / kSlices, kValueSize = C::kValueSize / kSlices;
  static constexpr int kKeyUnits = kKeySize / 32, kValueUnits = kValueSize / 64;

 public:
  KILN_INLINE DirectWarp(const Operands& o, const KvHead& kv, int warp)
      : o_(o),
        slice_(warp % kSlices),
        partner_(dynamic_shared() + C::kLayout.exchange_at(), warp),
        keys_(kv.start(o.k) + 2 * slice_ * kKeySize, o.key_size - slice_ * kKeySize, t()),
        values_(kv.start(o.v) + 2 * slice_ * kValueSize, o.value_size - slice_ * kValueSize, g()),
        query_(reinterpret_cast<const float4*>(Row(o, kv, g()).in(o.q, kv) + slice_ * kKeySize) + 2 * t()),
        mask_(o, kv, Row(o, kv, g()), Scaling(o, 1)) {
    if (lane_index() < 16) {
      ahead_ = {keys_.start - t() * kUnit, o.k.token, 2 * (o.key_size - slice_ * kKeySize)};
    } else {
      ahead_ = {values_.start - g() * kUnit, o.v.token, 2 * lesser(o.value_size - slice_ * kValueSize, kValueSize)};
    }
  }

  KILN_INLINE void load_keys() { keys_.load(); }
  KILN_INLINE void load_values() { values_.load(); }
  KILN_INLINE void aim_keys(int listed) { keys_.aim(cell_in(o_, listed), o_.k.token, g() / 2 * 4 + g() % 2, 2); }
  KILN_INLINE void aim_values(int listed) { values_.aim(cell_in(o_, listed), o_.v.token, 4 * t(), 1); }

  // The registers hold one step, which is too little in flight for the fastest memories. So L2 gets a further one. Half
  // of the lanes ask for keys, and half for values.
  KILN_INLINE void prefetch(int listed) const {
    const u8* row = ahead_.start + cell_in(o_, listed) * ahead_.stride;
    KILN_UNROLL
    for (int at = 0; at < 2 * kKeySize; at += kCacheLine) {
      if (at < ahead_.bytes) prefetch_line(row + at);
    }
  }

  [[nodiscard]] KILN_INLINE MaskRun<4> load_mask(int first_key) const {
    const int key = first_key + 4 * t();
    if (o_.mask.data == nullptr || first_key >= o_.keys) return {};
    if (o_.mask_aligned && key + 4 <= o_.keys) return MaskRun<4>::whole(mask_.line, key);
    return MaskRun<4>::ragged(mask_.line, key, o_.keys);
  }

  KILN_INLINE void load_query() {
    KILN_UNROLL
    for (int i = 0; i < kKeyUnits; i++) {
      if (32 * i < keys_.columns) raw_query_[i][0] = query_[8 * i], raw_query_[i][1] = query_[8 * i + 1];
    }
  }

  // `unused` is how many of the cache's keys this sequence leaves out. Gives the logit of this row's product of 1.
  KILN_INLINE float begin(int unused) {
    float unit = convert_query<K, 4>(o_, raw_query_, query_units_);
    if constexpr (kSlices > 1) {  // the halves' units differ by a power of two
      const u32 own = as_bits(unit), common = greater(own, as_bits(partner_.swap({unit}).x));
      to_common_unit_ = as_float(as_bits(1.F) + own - common);
      unit = as_float(common);
    }
    scaling_ = Scaling(o_, unit);
    mask_.slope = scaling_.score_of(mask_.slope);
    mask_.limit -= unused;
    return unit;
  }

  [[nodiscard]] static KILN_INLINE bool hides_all(const MaskRun<4>& run) {
    return __all_sync(kAllLanes, run.pairs[0] == kHiddenPair && run.pairs[1] == kHiddenPair) != 0;
  }

  KILN_INLINE void multiply_keys(float (&scores)[4]) const {
    float tiles[2][4] = {};
    KILN_UNROLL
    for (int i = 0; i < 4 * kKeyUnits; i++) {
      const u32* query = query_units_[i / 4].pairs + (i & 2);
      const u32* key = keys_.units[i % 2][i / 4].pairs + (i & 2);
      multiply<K>(tiles[i % 2], {query[0], 0, query[1], 0}, key[0], key[1]);
    }
    KILN_UNROLL
    for (int i = 0; i < 4; i++) scores[i] = tiles[i / 2][i % 2];
  }

  // Turns products into weights, and shrinks the sums so far to match.
  KILN_INLINE void weigh(float (&scores)[4], int first_key, const MaskRun<4>& run) {
    if constexpr (kSlices > 1) {
      KILN_UNROLL
      for (float& score : scores) score = __fmul_rn(score, to_common_unit_);
      add_partners(scores);
    }
    const int seen = mask_.limit - first_key - 4 * t();
    if (o_.softcap != 0) {
      KILN_UNROLL
      for (float& score : scores) score = scaling_.capped(o_, score);
    }
    const float per_key = biased_by_distance(o_) ? 1 : 0, nearest = per_key * (1 - seen);
    float maximum = stats_.maximum;
    KILN_UNROLL
    for (int i = 0; i < 4; i++) {
      float bias = run[i] + fmaf(per_key, i, nearest);
      overwrite_if(i >= seen, bias, minus_infinity());
      scores[i] = mask_.biased(scores[i], bias);
      maximum = fmaxf(maximum, scores[i]);
    }
    maximum = lane_max<4>(maximum);
    const float base = Scaling::base_of(maximum), decay = scaling_.decay(stats_.maximum, base);
    KILN_UNROLL
    for (float& score : scores) score = scaling_.weight(score, base);
    stats_ = {maximum, fmaf(stats_.total, decay, (scores[0] + scores[1]) + (scores[2] + scores[3]))};
    const float decays[2] = {__shfl_sync(kAllLanes, decay, 8 * t()), __shfl_sync(kAllLanes, decay, 8 * t() + 4)};
    KILN_UNROLL
    for (int i = 0; i < kValueSize / 4; i++) sums_[i / 4][i % 4] *= decays[i % 2];
  }

  KILN_INLINE void multiply_values(const float (&weights)[4]) {
    if (__any_sync(kAllLanes, fminf(fminf(weights[0], weights[1]), fminf(weights[2], weights[3])) == 0)) {
      contain_bad_values(weights);
    }
    const u32 low = pack_operands<V>(weights[0], weights[1]), high = pack_operands<V>(weights[2], weights[3]);
    KILN_UNROLL
    for (int i = 0; i < 4 * kValueUnits; i++) {
      const auto two_keys = [&](int key, u32 halves) {
        return permute_bytes(values_.units[key][i / 4].pairs[i % 4], values_.units[key + 1][i / 4].pairs[i % 4],
                             halves);
      };
      multiply<V>(sums_[i], {two_keys(0, 0x5410), two_keys(0, 0x7632), two_keys(2, 0x5410), two_keys(2, 0x7632)}, low,
                  high);
    }
  }

  KILN_INLINE void leave_sums(float* sums, Stats* stats) {
    float total = lane_sum<4>(stats_.total);
    if constexpr (kSlices > 1) total += 0 * partner_.swap({total}).x;  // they differ only if one has met a bad value
    if (t() == 0 && slice_ == 0) stats[g()] = {stats_.maximum, total};
    KILN_UNROLL
    for (int r = 0; r < 2; r++) {
      if (2 * t() + r >= o_.rows) break;
      KILN_UNROLL
      for (int i = 0; i < 4 * kValueUnits; i += 2) {
        float* to =
            sums + sum_index<C::kValueSize>(2 * t() + r, 8 * g()) + slice_ * kValueSize + i / 4 * 64 + i % 4 * 2;
        *reinterpret_cast<float4*>(to) = {sums_[i][r], sums_[i][2 + r], sums_[i + 1][r], sums_[i + 1][2 + r]};
      }
    }
  }

 private:
  static KILN_INLINE int g() { return lane_index() / 4; }
  static KILN_INLINE int t() { return lane_index() % 4; }

  KILN_INLINE void add_partners(float (&scores)[4]) {
    const float4 other = partner_.swap({scores[0], scores[1], scores[2], scores[3]});
    scores[0] += other.x, scores[1] += other.y, scores[2] += other.z, scores[3] += other.w;
  }

  // A weight of zero does not stop a NaN on the tensor cores. So a value that is not finite becomes zero, and spoils
  // just the rows that give it weight.
  KILN_INLINE void contain_bad_values(const float (&weights)[4]) {
    KILN_UNROLL
    for (int key = 0; key < 4; key++) {
      bool finite = true;
      KILN_UNROLL
      for (const Unit& unit : values_.units[key]) finite &= is_finite<V>(unit);
      const u32 bad_lanes = __ballot_sync(kAllLanes, !finite);
      if (bad_lanes == 0) continue;
      KILN_UNROLL
      for (Unit& unit : values_.units[key]) unit = finite ? unit : Unit{};
      if ((bad_lanes >> t() & 0x11111111U) != 0 && weights[key] != 0) stats_.total = not_a_number();
    }
  }

  const Operands& o_;
  int slice_;
  Partner partner_;
  float to_common_unit_ = 1;
  Fragments<kKeySize, 2, 4> keys_;
  Fragments<kValueSize, 4, 8> values_;
  const float4* query_;
  RowMask mask_;
  struct {
    const u8* start;
    i64 stride;
    int bytes;
  } ahead_;
  Scaling scaling_;
  float4 raw_query_[kKeyUnits][2] = {};
  Unit query_units_[kKeyUnits];
  Stats stats_{minus_infinity(), 0};
  float sums_[4 * kValueUnits][4] = {};
};

// A lane's part of what must be known of a step before its keys are fetched.
struct DirectStep {
  MaskRun<4> mask;
  int cell;
};

template <class C>
KILN_INLINE void run_direct(const SplitArguments& a) {
  constexpr DirectLayout kLayout = C::kLayout;
  constexpr int kRows = DirectLayout::kRows, kKeys = DirectLayout::kStepKeys;
  static_assert(kLayout.bytes() == KILN_SHARED_BYTES && (kLayout.warps & (kLayout.warps - 1)) == 0);
  const Operands& o = a.operands;
  const int warp = warp_uniform(threadIdx.x / kWarpSize), team = warp / kLayout.slices();
  u8* const shared = dynamic_shared();
  Stats* const stats = reinterpret_cast<Stats*>(shared + kLayout.stats_at());
  float* const units = reinterpret_cast<float*>(shared + kLayout.units_at());

  SplitPlace<kRows> place(a);
  const int step_keys = a.splits * kLayout.teams() * kKeys;
  int key = place.first_step(a, team) * kKeys;
  DirectWarp<C> own(o, place.kv, warp);
  const auto look_up = [&](int first_key) {
    return DirectStep{own.load_mask(first_key), place.kv.listed_cell(o, first_key + lane_index() % kKeys)};
  };
  const int guess = prefetch_steps<typename C::K, typename C::V>(o, place.kv, key, step_keys);
  own.aim_keys(guess);
  own.aim_values(guess);
  wait_for_previous_kernel();
  allow_next_kernel();

  // The first step is fetched before the mask is known. Later ones are looked up two steps ahead.
  if (key < o.keys) {
    own.load_query();
    own.load_keys();
    DirectStep step = look_up(key);
    place.kv.count_keys(o);
    own.load_values();
    DirectStep next = look_up(key + step_keys), later = look_up(key + 2 * step_keys);
    const float unit = own.begin(o.keys - place.kv.keys);
    if (__any_sync(kAllLanes, step.cell != guess))
      own.aim_keys(step.cell), own.aim_values(step.cell), own.load_keys(), own.load_values();
    if (warp == 0 && lane_index() % 4 == 0) units[lane_index() / 4] = unit;

    while (key < place.kv.keys) {
      float scores[4];
      own.multiply_keys(scores);
      int next_key = key + step_keys;
      for (; next_key < place.kv.keys && own.hides_all(next.mask); next_key += step_keys)
        next = later, later = look_up(next_key + 2 * step_keys);
      if (next_key < place.kv.keys) own.aim_keys(next.cell), own.load_keys();
      if (next_key + step_keys < place.kv.keys && !own.hides_all(later.mask)) own.prefetch(later.cell);
      own.weigh(scores, key, step.mask);
      own.multiply_values(scores);
      if ((key = next_key) >= place.kv.keys) break;
      step = next, next = later;
      own.aim_values(step.cell), own.load_values();
      later = look_up(key + 2 * step_keys);
    }
  } else if (threadIdx.x < kRows) {
    units[threadIdx.x] = 1;  // there are no keys at all
  }

  own.leave_sums(reinterpret_cast<float*>(shared + team * kLayout.team_bytes()), stats + team * kRows);
  combine<C::kValueSize, kRows, kLayout.teams(), kLayout.team_bytes(), kLayout.warps>(a, shared, stats, units);
}

template <class C>
__global__ void __launch_bounds__(C::kThreads, 1) direct(const SplitArguments a) {
  run_direct<C>(a);
}

}  // namespace kiln::gpu::attention
