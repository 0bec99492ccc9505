// Where a row's data lie, and the arithmetic that all rungs share.
//
// Scores stay in the units in which the product gives them, and a row's maximum is subtracted before they are scaled.
// So scores near -100000 keep their differences.
#pragma once

#include "arch/approximate.cuh"
#include "arch/warp.cuh"
#include "attention/layout.cuh"

namespace kiln::gpu::attention {

constexpr float kLog2e = 1.4426950408889634F;

// Weights are raised by this power of two, so that small ones survive as f16. It cancels in the quotient.
constexpr float kWeightShift = 14;

KILN_INLINE float minus_infinity() { return as_float(0xff800000U); }
KILN_INLINE float not_a_number() { return as_float(0x7fffffffU); }

// Padding is listed as negative, and the mask hides it. Any cell will do for it.
KILN_INLINE u32 cell_in(const Operands& o, int listed) { return lesser<u32>(listed, o.cell_count - 1); }

struct KvHead {
  int sequence;
  int index;
  int keys;

  KILN_INLINE KvHead(const Operands& o, int of_sequence, int head) : sequence(of_sequence), index(head), keys(o.keys) {}
  // By its number through all sequences.
  KILN_INLINE KvHead(const Operands& o, u32 number) : KvHead(o, number / o.kv_heads, number % o.kv_heads) {}

  // Reads device memory, so it comes after the wait for the previous kernel.
  KILN_INLINE void count_keys(const Operands& o) {
    if (o.key_counts != nullptr) keys = greater(0, lesser(o.keys, o.key_counts[sequence]));
  }
  [[nodiscard]] KILN_INLINE const u8* start(const View& view) const {
    return view.data + sequence * view.sequence + index * view.head;
  }

  // What the list says of a key, or of the last one. Pass it through cell_in() where it is needed, so that nothing
  // waits for the load until then.
  [[nodiscard]] KILN_INLINE int listed_cell(const Operands& o, int key) const {
    key = lesser(key, o.keys - 1);
    return o.cells != nullptr ? o.cells[sequence * o.keys + key] : key;
  }
  // The same before the wait for the previous kernel, where it is only a guess. It leaves nothing in the L1 cache.
  [[nodiscard]] KILN_INLINE int guessed_cell(const Operands& o, int key) const {
    key = lesser(key, o.keys - 1);
    if (o.cells != nullptr)
      asm volatile("ld.global.cg.s32 %0, [%1];" : "=r"(key) : "l"(o.cells + sequence * o.keys + key));
    return key;
  }
};

// A row past the last stands for the last, so that its loads are safe. It is never stored.
struct Row {
  int query;
  int head;

  KILN_INLINE Row(const Operands& o, const KvHead& kv, int row) {
    row = lesser(row, o.rows - 1);
    query = o.by_group.quotient(row);
    head = (kv.index - query) * o.group + row;
  }
  [[nodiscard]] KILN_INLINE float* in(const View& view, const KvHead& kv) const {
    return reinterpret_cast<float*>(view.data + kv.sequence * view.sequence + head * view.head + query * view.token);
  }
  // It sees no key from this one on.
  [[nodiscard]] KILN_INLINE int limit(const Operands& o, const KvHead& kv) const {
    return o.causal ? kv.keys - o.queries + query + 1 : kv.keys;
  }
};

// Turns a row's products into scores, and those into weights.
struct Scaling {
  float unit;      // the logit of a score of 1
  float cap_rate;  // the power of two that tanh's exponential gains with a product of 1

  Scaling() = default;
  KILN_INLINE Scaling(const Operands& o, float product_unit)
      : unit(o.softcap != 0 ? 1 : product_unit), cap_rate(2 * kLog2e * product_unit * fast_reciprocal(o.softcap)) {}

  [[nodiscard]] KILN_INLINE float capped(const Operands& o, float product) const {
    return fmaf(-2 * o.softcap, fast_reciprocal(fast_exp2(product * cap_rate) + 1), o.softcap);
  }
  [[nodiscard]] KILN_INLINE float score_of(float logit) const { return logit * fast_reciprocal(unit); }

  // `base` comes from base_of(). A masked score, or the maximum of an empty partial, gets 0.
  [[nodiscard]] KILN_INLINE float weight(float score, float base) const {
    return fast_exp2(fmaf(score - base, unit * kLog2e, kWeightShift));
  }
  [[nodiscard]] KILN_INLINE float decay(float maximum, float base) const {
    return fast_exp2((maximum - base) * (unit * kLog2e));
  }
  static KILN_INLINE float base_of(float maximum) { return maximum == minus_infinity() ? 0 : maximum; }
};

// The greatest of some scores, and the sum of their weights.
struct alignas(8) Stats {
  float maximum;
  float total;
};

// A sink is one more key, whose value is zero.
KILN_INLINE Stats sink_of(const Operands& o, float logit, const Scaling& scaling) {
  if (o.sinks == nullptr) return {minus_infinity(), 0};
  return {scaling.score_of(logit), fast_exp2(kWeightShift)};
}
KILN_INLINE Stats sink_of(const Operands& o, const Row& row, const Scaling& scaling) {
  return sink_of(o, o.sinks != nullptr ? o.sinks[row.head] : 0, scaling);
}

// Two sets of keys as one, with the factors that bring the sums of each to the common maximum.
struct Union {
  Stats stats;
  float first, second;

  KILN_INLINE Union(Stats a, Stats b, const Scaling& scaling) {
    stats.maximum = fmaxf(a.maximum, b.maximum);
    first = scaling.decay(a.maximum, Scaling::base_of(stats.maximum));
    second = scaling.decay(b.maximum, Scaling::base_of(stats.maximum));
    stats.total = a.total * first + b.total * second;
  }
  // A row that sees nothing gives zeros.
  [[nodiscard]] KILN_INLINE float normaliser() const { return stats.total == 0 ? 0 : fast_reciprocal(stats.total); }
};

}  // namespace kiln::gpu::attention
