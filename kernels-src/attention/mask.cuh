// Which keys a row sees, and with what bias.
#pragma once

#include "arch/overwrite.cuh"
#include "attention/rows.cuh"

namespace kiln::gpu::attention {

constexpr u32 kHiddenPair = 0xfc00fc00U;  // minus infinity, twice

// Without a mask, ALiBi takes the distance from the query.
KILN_INLINE bool biased_by_distance(const Operands& o) { return o.alibi_rate != 0 && o.mask.data == nullptr; }

KILN_INLINE const u16* mask_line(const Operands& o, const KvHead& kv, int query, int head) {
  const u8* line = o.mask.data + query * o.mask.token;
  if (o.mask_heads > 1) line += static_cast<u32>(head) % o.mask_heads * o.mask.head;
  if (o.mask_sequences > 1) line += static_cast<u32>(kv.sequence) % o.mask_sequences * o.mask.sequence;
  return reinterpret_cast<const u16*>(line);
}

struct RowMask {
  const u16* line;
  int limit;
  float slope;  // the score that a mask value of 1 adds

  RowMask() = default;
  KILN_INLINE RowMask(const Operands& o, const KvHead& kv, const Row& row, const Scaling& scaling)
      : line(mask_line(o, kv, row.query, row.head)), limit(row.limit(o, kv)) {
    const float rank = row.head < o.alibi_heads ? row.head + 1.0F : row.head - o.alibi_heads + 0.5F;
    slope = scaling.score_of(fast_exp2(-o.alibi_rate * rank));
  }

  [[nodiscard]] KILN_INLINE float bias(const Operands& o, int key) const {
    if (key >= limit) return minus_infinity();
    if (o.mask.data != nullptr) return half_to_float(line[key]);
    return biased_by_distance(o) ? key + 1 - limit : 0;
  }

  // A selection, not a sum, so that a NaN from a hidden key goes no further.
  [[nodiscard]] KILN_INLINE float biased(float score, float bias) const {
    score = fmaf(bias, slope, score);
    overwrite_if(bias == minus_infinity(), score, minus_infinity());
    return score;
  }
};

// Count consecutive values of a line of the mask.
template <int Count>
struct alignas(2 * Count) MaskRun {
  u32 pairs[Count / 2];

  [[nodiscard]] KILN_INLINE float operator[](int i) const { return half_to_float(pairs[i / 2] >> (16 * (i % 2))); }

  static KILN_INLINE MaskRun whole(const u16* line, int key) { return *reinterpret_cast<const MaskRun*>(line + key); }

  // For any alignment. What lies past the line's end is hidden. The loop stays rolled: it is rare, and there are many.
  static KILN_INLINE MaskRun ragged(const u16* line, int key, int keys) {
    MaskRun run{};
#pragma unroll 1
    for (int i = 0; i < Count; i++) {
      const u32 next = key + i < keys ? line[key + i] : kHiddenPair;
      KILN_UNROLL
      for (int j = 0; j < Count / 2; j++) {
        run.pairs[j] = __funnelshift_r(run.pairs[j], j + 1 < Count / 2 ? run.pairs[(j + 1) % (Count / 2)] : next, 16);
      }
    }
    return run;
  }
};

// What `rows` rows make of `count` keys. Each thread looks at Runs runs of eight keys from `own_key` on, in every
// `line_step`-th line of the mask; together they must cover all.
template <int Runs>
KILN_INLINE Sight<bool> survey(const Operands& o, const KvHead& kv, int first_row, int rows, int first_key, int count,
                               int own_key, int first_line, int line_step) {
  rows = lesser(rows, o.rows - first_row);
  const Row top(o, kv, first_row), bottom(o, kv, first_row + rows - 1);
  const Sight<bool> bounds{first_key<bottom.limit(o, kv), first_key + count> top.limit(o, kv) || biased_by_distance(o)};
  if (o.mask.data == nullptr || !bounds.live) return bounds;

  u32 shown = 0, biased = 0;
  const auto note = [&](const MaskRun<8>& run) {
    KILN_UNROLL
    for (const u32 pair : run.pairs) shown |= pair ^ kHiddenPair, biased |= pair;
  };
  const bool whole = o.mask_aligned && own_key + 8 * Runs <= o.keys;
  int line = first_line;
  const int lines = o.mask_heads > 1 ? rows : bottom.query - top.query + 1;
  if (whole && o.mask_heads == 1) {
    const u16* values = mask_line(o, kv, top.query, 0);
#pragma unroll(8 / Runs / Runs)
    for (; line < lines; line += line_step) {
      KILN_UNROLL
      for (int i = 0; i < Runs; i++) note(MaskRun<8>::whole(values + line * (o.mask.token / 2), own_key + 8 * i));
    }
  }
#pragma unroll 1
  for (; line < lines; line += line_step) {
    const Row row(o, kv, first_row + line);
    const u16* values = mask_line(o, kv, o.mask_heads > 1 ? row.query : top.query + line, row.head);
#pragma unroll 1
    for (int key = own_key; key < own_key + 8 * Runs; key += 8) {
      note(whole ? MaskRun<8>::whole(values, key) : MaskRun<8>::ragged(values, key, o.keys));
    }
  }
  return {shown != 0, bounds.mixed || biased != 0};
}

}  // namespace kiln::gpu::attention
