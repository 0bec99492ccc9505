// Brings one operand of a tile into shared memory as f16, a step at a time.
//
// f16 holds too little range for f32 activations, and a pass to find each line's largest value would read them twice.
// So each line keeps a power of two that brings the largest value seen so far below 2^15. When a larger one comes, the
// power changes, and the sums made so far are scaled to match.
#pragma once

#include "arch/half.cuh"
#include "arch/warp.cuh"
#include "quant/run.cuh"

namespace kiln::gpu::view {

template <class F, class T>
class Stager {
  static constexpr int kLanes = T::kDepth / kRunLength;  // to a line
  static constexpr int kRuns = T::kSide * kLanes / kProductThreads;
  static constexpr int kTop = 127 + 14;  // the biased exponent that the largest value is brought to

 public:
  static constexpr bool kScaled = F::kCoding != Coding::f16;

  // address(line) is where a line of the tile starts.
  template <class Address>
  KILN_INLINE explicit Stager(Address address) {
    KILN_UNROLL
    for (int i = 0; i < kRuns; i++) {
      lines_[i] = address(line(i));
      exponents_[i] = 15;  // the least whose factors are both normal numbers
    }
  }

  KILN_INLINE void fetch(const Operand& operand, int first_column, int columns) {
    fetch_runs(runs_, lines_, operand, first_column + column(), columns);
  }

  // Stores what was fetched. Returns whether a line's power has changed.
  KILN_INLINE bool store(typename T::Panel& panel, int first_column) {
    bool changed = false;
    KILN_UNROLL
    for (int i = 0; i < kRuns; i++) {
      uint4& halves = *reinterpret_cast<uint4*>(&panel.lines[line(i)][column()]);
      if constexpr (kScaled) {
        float v[kRunLength];
        runs_[i].decode(first_column + column(), v);
        const int before = exponents_[i];
        exponents_[i] = exponent_for(v, before);
        changed |= exponents_[i] != before;
        if (column() == 0) panel.factors[line(i)] = power_of_two(greater(before - exponents_[i], -127));
        const float s = power_of_two(kTop - exponents_[i]);
        halves = {pack_halves(v[0] * s, v[1] * s), pack_halves(v[2] * s, v[3] * s), pack_halves(v[4] * s, v[5] * s),
                  pack_halves(v[6] * s, v[7] * s)};
      } else {
        halves = {runs_[i].words[0], runs_[i].words[1], runs_[i].words[2], runs_[i].words[3]};
      }
    }
    return changed;
  }

  // Leaves the factors that undo the scaling.
  KILN_INLINE void finish(typename T::Panel& panel) const {
    KILN_UNROLL
    for (int i = 0; i < kRuns; i++) {
      if (kScaled && column() == 0) panel.factors[line(i)] = power_of_two(exponents_[i] - kTop);
    }
  }

 private:
  static KILN_INLINE int line(int run) { return run * (kProductThreads / kLanes) + threadIdx.x / kLanes; }
  static KILN_INLINE int column() { return threadIdx.x % kLanes * kRunLength; }
  static KILN_INLINE float power_of_two(int exponent) { return as_float((exponent + 127) << 23); }  // -127 gives 0

  static KILN_INLINE int exponent_for(const float (&values)[kRunLength], int current) {
    float largest = 0;
    KILN_UNROLL
    for (int i = 0; i < kRunLength; i++) largest = fmaxf(largest, fabsf(values[i]));
    if (!__any_sync(kAllLanes, __float_as_int(largest) >> 23 > current)) return current;
    // Some room to grow makes further changes rare.
    const int needed = __float_as_int(lane_max<kLanes>(largest)) >> 23;
    return needed > current ? needed + 2 : current;
  }

  const u8* lines_[kRuns];
  Run<F> runs_[kRuns];
  int exponents_[kRuns];
};

}  // namespace kiln::gpu::view
