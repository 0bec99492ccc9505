// A warp of the direct kernel, which loads its own keys and values straight into fragments.
//
// A step has 16 keys. Lane 4g + t has the scores of row g for keys 4t to 4t + 3, and the values of those keys. The
// second product is transposed, so that eight rows fill it: the lane has 1/8 of the sums of rows 2t and 2t + 1.
//
// A head of 256 is too wide for one warp's registers. Two warps then take the same keys, each with half of the columns,
// and add up their scores.
#pragma once

#include "arch/signal.cuh"
#include "attention/combine.cuh"
#include "attention/warp_products.cuh"

namespace kiln::gpu::attention {

// A lane's units of Keys keys, each key being shared by Lanes lanes. Columns past the head size stay zeros, and keys
// past the last repeat it. In a Small cache, heads have the padded size and 32 bits count the bytes.
template <int Size, int Keys, int Lanes, bool Small>
struct Fragments {
  static constexpr int kUnits = Size / 8 / Lanes;
  Unit units[Keys][kUnits] = {};
  const Unit* rows[Keys];
  const u8* head;
  int own, columns;

  KILN_INLINE Fragments(const u8* start, int size, int lane)
      : head(start), own(lane * kUnit), columns(size - 8 * lane) {}

  KILN_INLINE const u8* at(u32 cell, i64 stride, int byte) const {
    return Small ? head + (cell * u32(stride) + byte) : head + byte + cell * stride;
  }

  // Lane i has the cell of the step's key i.
  KILN_INLINE void aim(u32 cell, i64 stride, int first_key, int key_step) {
    KILN_UNROLL
    for (int i = 0; i < Keys; i++)
      rows[i] = opaque(
          reinterpret_cast<const Unit*>(at(__shfl_sync(kAllLanes, cell, first_key + i * key_step), stride, own)));
  }

  KILN_INLINE void load() {
    KILN_UNROLL
    for (int i = 0; i < Keys * kUnits; i++) {
      const int key = i / kUnits, unit = i % kUnits;
      if (Small || unit * Lanes * 8 < columns) load_once(units[key][unit].pairs, rows[key] + unit * Lanes);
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
  static constexpr bool kMasked = C::kLayout.form != Form::any;
  static constexpr int kQueriesAt = C::kLayout.queries_at(), kQueryPitch = C::kLayout.query_pitch();
  static constexpr int kUnitsAt = C::kLayout.units_at();

 public:
  KILN_INLINE DirectWarp(const Operands& o, const KvHead& kv, int warp)
      : o_(o),
        slice_(warp % kSlices),
        partner_(dynamic_shared() + C::kLayout.exchange_at(), warp),
        keys_(kv.start(o.k) + 2 * slice_ * kKeySize, o.key_size - slice_ * kKeySize, t()),
        values_(kv.start(o.v) + 2 * slice_ * kValueSize, o.value_size - slice_ * kValueSize, g()),
        mask_(o, kv, Row(o, kv, g()), Scaling(o, 1)) {
    if constexpr (kMasked) mask_.line = mask_line(o, kv, 0, 0);  // the same in all lanes
  }

  KILN_INLINE void load_keys() { keys_.load(); }
  KILN_INLINE void load_values() { values_.load(); }
  KILN_INLINE void aim_keys(int listed) { keys_.aim(cell_in(o_, listed), o_.k.token, g() / 2 * 4 + g() % 2, 2); }
  KILN_INLINE void aim_values(int listed) { values_.aim(cell_in(o_, listed), o_.v.token, 4 * t(), 1); }

  // The registers hold one step, which is too little in flight for the fastest memories. So L2 gets a further one. Half
  // of the lanes ask for keys, and half for values.
  KILN_INLINE void prefetch(int listed) const {
    const bool of_keys = lane_index() < 16;
    const u32 cell = cell_in(o_, listed);
    const u8* row = of_keys ? keys_.at(cell, o_.k.token, 0) : values_.at(cell, o_.v.token, 0);
    const int columns = kMasked   ? kKeySize
                        : of_keys ? o_.key_size - slice_ * kKeySize
                                  : lesser(o_.value_size - slice_ * kValueSize, kValueSize);
    KILN_UNROLL
    for (int at = 0; at < 2 * kKeySize; at += kCacheLine) {
      if (at < 2 * columns) prefetch_line(row + at);
    }
  }

  // The key that belongs in this row of the cache may have come too late for load_keys().
  KILN_INLINE void replace_key(const u8* row, const u8* key) {
    const int own = 2 * slice_ * kKeySize + t() * kUnit;
    KILN_UNROLL
    for (int i = 0; i < 2 * kKeyUnits; i++) {
      if (reinterpret_cast<const u8*>(keys_.rows[i % 2]) == row + own)
        keys_.units[i % 2][i / 2] = reinterpret_cast<const Unit*>(key + own)[4 * (i / 2)];
    }
  }

  [[nodiscard]] KILN_INLINE MaskRun<4> load_mask(int first_key) const {
    const int key = first_key + 4 * t();
    if constexpr (kMasked) return MaskRun<4>::whole(mask_.line + u32(lesser(key, o_.keys - 4)), 0);
    if (o_.mask.data == nullptr || first_key >= o_.keys) return {};
    if (o_.mask_aligned && key + 4 <= o_.keys) return MaskRun<4>::whole(mask_.line, key);
    return MaskRun<4>::ragged(mask_.line, key, o_.keys);
  }

  // The queries are staged. `unused` is how many of the cache's keys this sequence leaves out.
  KILN_INLINE void begin(int unused) { mask_.limit -= unused; }

  // Enough of a step's mask for the warp to tell whether it hides all.
  using Glimpse = MaskRun<kMasked ? 2 : 4>;

  [[nodiscard]] KILN_INLINE Glimpse glimpse(int first_key) const {
    if constexpr (kMasked) {
      return Glimpse::whole(mask_.line + u32(lesser<int>(first_key + 2 * (threadIdx.x % 8), o_.keys - 2)), 0);
    } else {
      return load_mask(first_key);
    }
  }

  template <int Count>
  [[nodiscard]] static KILN_INLINE bool hides_all(const MaskRun<Count>& run) {
    return __all_sync(kAllLanes, run.pairs[0] == kHiddenPair && run.pairs[Count / 2 - 1] == kHiddenPair) != 0;
  }

  // A unit of a query has its pairs in the order 0 2 1 3. So it is an operand as it is: the top rows have its first
  // half, and the bottom rows its second.
  KILN_INLINE void multiply_keys(float (&scores)[4]) const {
    const Unit* queries =
        reinterpret_cast<const Unit*>(dynamic_shared() + kQueriesAt + g() * kQueryPitch + 2 * slice_ * kKeySize) + t();
    KILN_UNROLL
    for (int key = 0; key < 2; key++) {
      float first[4] = {}, second[4] = {};
      KILN_UNROLL
      for (int unit = 0; unit < kKeyUnits; unit++) {
        const Unit query = queries[4 * unit];
        const u32* pairs = keys_.units[key][unit].pairs;
        multiply<K>(first, query.pairs, pairs[0], pairs[1]);
        multiply<K>(second, query.pairs, pairs[2], pairs[3]);
      }
      scores[2 * key] = first[0] + second[2], scores[2 * key + 1] = first[1] + second[3];
      if (kMasked) __syncwarp();  // or all queries would be kept in registers
    }
  }

  // Turns products into weights, and shrinks the sums so far to match.
  KILN_INLINE void weigh(float (&scores)[4], int first_key, const MaskRun<4>& run) {
    if constexpr (kSlices > 1) add_partners(scores);
    // Read at each step, which spares registers.
    const float unit = reinterpret_cast<const float*>(dynamic_shared() + kUnitsAt)[g()];
    Scaling scaling(o_, unit);
    if constexpr (kMasked) scaling.unit = unit;
    RowMask mask = mask_;
    mask.slope = scaling.score_of(kMasked ? 1 : mask_.slope);
    const int seen = mask_.limit - first_key - 4 * t();
    if (!kMasked && o_.softcap != 0) {
      KILN_UNROLL
      for (float& score : scores) score = scaling.capped(o_, score);
    }
    const float per_key = biased_by_distance(o_) ? 1 : 0, nearest = per_key * (1 - seen);
    float maximum = stats_.maximum;
    KILN_UNROLL
    for (int i = 0; i < 4; i++) {
      float bias = run[i];
      if constexpr (!kMasked) {
        bias += fmaf(per_key, i, nearest);
        overwrite_if(i >= seen, bias, minus_infinity());
      }
      scores[i] = mask.biased(scores[i], bias);
      maximum = fmaxf(maximum, scores[i]);
    }
    maximum = lane_max<4>(maximum);
    const float base = Scaling::base_of(maximum), decay = scaling.decay(stats_.maximum, base);
    KILN_UNROLL
    for (float& score : scores) score = scaling.weight(score, base);
    stats_ = {maximum, fmaf(stats_.total, decay, (scores[0] + scores[1]) + (scores[2] + scores[3]))};
    const float decays[2] = {__shfl_sync(kAllLanes, decay, 8 * t()), __shfl_sync(kAllLanes, decay, 8 * t() + 4)};
    KILN_UNROLL
    for (int i = 0; i < kValueSize / 4; i++) sums_[i / 4][i % 4] *= decays[i % 2];
  }

  KILN_INLINE void multiply_values(const float (&weights)[4], const MaskRun<4>& run) {
    if constexpr (kMasked) {
      drop_hidden_values(run);
    } else if (__any_sync(kAllLanes, fminf(fminf(weights[0], weights[1]), fminf(weights[2], weights[3])) == 0)) {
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
    if constexpr (kSlices > 1 && !kMasked)
      total += 0 * partner_.swap({total}).x;  // they differ only if one has met a bad value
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

  // A weight of zero does not stop a NaN on the tensor cores. Here all rows hide the same keys.
  KILN_INLINE void drop_hidden_values(const MaskRun<4>& run) {
    if (__all_sync(kAllLanes, (run.pairs[0] | run.pairs[1]) == 0)) return;
    KILN_UNROLL
    for (int key = 0; key < 4; key++) {
      KILN_UNROLL
      for (Unit& unit : values_.units[key]) unit = run[key] == minus_infinity() ? Unit{} : unit;
    }
  }

  // Otherwise, a value that is not finite becomes zero, and spoils just the rows that give it weight.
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
  Fragments<kKeySize, 2, 4, kMasked> keys_;
  Fragments<kValueSize, 4, 8, kMasked> values_;
  RowMask mask_;
  Stats stats_{minus_infinity(), 0};
  float sums_[4 * kValueUnits][4] = {};
};

}  // namespace kiln::gpu::attention
