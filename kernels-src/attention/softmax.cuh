// The running softmax of a warp's 16 rows, on tensor-core fragments. Lane 4g + t has rows g and g + 8.
#pragma once

#include "arch/warp.cuh"
#include "attention/kv.cuh"
#include "attention/mask.cuh"

namespace kiln::gpu::attention {

// The packed tiles order their keys so that a lane's scores belong to runs of eight, whose mask values are one load.
// The mapping is its own inverse.
KILN_INLINE constexpr int packed_position(int key) { return (key & ~30) | (key & 6) << 2 | (key & 24) >> 2; }

template <int Size>
struct Softmax {
  float sums[Size / 8][4] = {};
  Stats stats[2];  // each total is that of this lane's columns, until gather_totals()
  Scaling scaling[2];
  RowMask masks[2];

  // `first_row` and `units` are those of this warp.
  KILN_INLINE Softmax(const Operands& o, const KvHead& kv, int first_row, const float* units) {
    KILN_UNROLL
    for (int r = 0; r < 2; r++) {
      stats[r] = {minus_infinity(), 0};
      scaling[r] = Scaling(o, units[own_row(r)]);
      masks[r] = RowMask(o, kv, Row(o, kv, first_row + own_row(r)), scaling[r]);
    }
  }

  static KILN_INLINE int own_row(int r) { return lane_index() / 4 + 8 * r; }

  // Turns the products with 8 * Tiles keys into scores. A lane's keys come in runs of Run.
  template <int Run, int Tiles>
  KILN_INLINE void score(const Operands& o, float (&scores)[Tiles][4], int first_key, bool mixed) const {
    if (o.softcap != 0) {
      KILN_UNROLL
      for (int i = 0; i < 4 * Tiles; i++) scores[i / 4][i % 4] = scaling[i % 4 / 2].capped(o, scores[i / 4][i % 4]);
    }
    if (mixed) {
      if (o.mask.data != nullptr) add_mask<Run>(o, scores, first_key);
      const bool at_edge = __any_sync(kAllLanes, first_key + 8 * Tiles > masks[0].limit);
      if (at_edge || biased_by_distance(o)) apply_limits<Run>(o, scores, first_key);
    }
  }

  // Turns the products into weights, and gives the factors by which the sums so far must shrink.
  template <int Run, int Tiles>
  KILN_INLINE void weigh(const Operands& o, float (&scores)[Tiles][4], int first_key, bool mixed, float (&decay)[2]) {
    score<Run>(o, scores, first_key, mixed);
    KILN_UNROLL
    for (int r = 0; r < 2; r++) {
      float even = stats[r].maximum, odd = even;
      KILN_UNROLL
      for (const auto& tile : scores) even = fmaxf(even, tile[2 * r]), odd = fmaxf(odd, tile[2 * r + 1]);
      const float maximum = lane_max<4>(fmaxf(even, odd)), base = Scaling::base_of(maximum);
      decay[r] = scaling[r].decay(stats[r].maximum, base);
      even = stats[r].total * decay[r], odd = 0;
      KILN_UNROLL
      for (auto& tile : scores) {
        even += tile[2 * r] = scaling[r].weight(tile[2 * r], base);
        odd += tile[2 * r + 1] = scaling[r].weight(tile[2 * r + 1], base);
      }
      stats[r] = {maximum, even + odd};
    }
  }

  // Once the maxima have settled, there is seldom anything to do.
  KILN_INLINE void shrink(const float (&decay)[2]) {
    if (__all_sync(kAllLanes, decay[0] == 1 && decay[1] == 1)) return;
    KILN_UNROLL
    for (int i = 0; i < Size / 2; i++) sums[i / 4][i % 4] *= decay[i % 4 / 2];
  }

  KILN_INLINE void gather_totals() {
    KILN_UNROLL
    for (Stats& row : stats) row.total = lane_sum<4>(row.total);
  }

 private:
  // How far the key of a lane's i-th score in a row is from that of its first.
  template <int Run>
  static KILN_INLINE constexpr int key_distance(int i) {
    return i / Run * 4 * Run + i % Run;
  }

  template <int Run, int Tiles>
  KILN_INLINE void add_mask(const Operands& o, float (&scores)[Tiles][4], int first_key) const {
    constexpr int kRuns = 2 * Tiles / Run;
    const int own_key = first_key + lane_index() % 4 * Run;
    const bool whole = o.mask_aligned && first_key + 8 * Tiles <= o.keys;
    KILN_UNROLL
    for (int r = 0; r < 2; r++) {
      MaskRun<Run> runs[kRuns];
      if (whole) {
        KILN_UNROLL
        for (int i = 0; i < kRuns; i++) runs[i] = MaskRun<Run>::whole(masks[r].line + own_key, i * 4 * Run);
      } else {
        KILN_UNROLL
        for (int i = 0; i < kRuns; i++) runs[i] = MaskRun<Run>::ragged(masks[r].line, own_key + i * 4 * Run, o.keys);
      }
      KILN_UNROLL
      for (int i = 0; i < 2 * Tiles; i++) {
        float& score = scores[i / 2][2 * r + i % 2];
        score = masks[r].biased(score, runs[i / Run][i % Run]);
      }
    }
  }

  template <int Run, int Tiles>
  KILN_INLINE void apply_limits(const Operands& o, float (&scores)[Tiles][4], int first_key) const {
    KILN_UNROLL
    for (int r = 0; r < 2; r++) {
      const int seen = masks[r].limit - first_key - lane_index() % 4 * Run;
      const float slope = biased_by_distance(o) ? masks[r].slope : 0, nearest = slope * (1 - seen);
      KILN_UNROLL
      for (int i = 0; i < 2 * Tiles; i++) {
        float& score = scores[i / 2][2 * r + i % 2];
        const int distance = key_distance<Run>(i);
        score += fmaf(slope, distance, nearest);
        overwrite_if(distance >= seen, score, minus_infinity());
      }
    }
  }
};

// The weights of 16 keys as operand A of their product with the values.
template <class V, int Tiles>
KILN_INLINE void pack_weights(u32 (&operands)[Tiles / 2][4], const float (&weights)[Tiles][4]) {
  KILN_UNROLL
  for (int i = 0; i < 2 * Tiles; i++) {
    operands[i / 4][i % 4] = pack_operands<V>(weights[i / 2][i % 2 * 2], weights[i / 2][i % 2 * 2 + 1]);
  }
}

}  // namespace kiln::gpu::attention
