// From a warp's sums to y: units, bias, gate, a generated chain, residual.
#pragma once

#include "map/chain.cuh"
#include "matmul/tile.cuh"

// The emitter defines this for a specialised kernel. Its steps take no operands.
#ifndef KILN_EPILOGUE
#define KILN_EPILOGUE Chain<>
#endif

namespace kiln::gpu {

namespace view {
using Epilogue = KILN_EPILOGUE;
}

KILN_INLINE void add_to(float (&sums)[4], float4 v) { sums[0] += v.x, sums[1] += v.y, sums[2] += v.z, sums[3] += v.w; }

KILN_INLINE float apply_glu(const Glu& glu, float up, float gate) {
  // Comparisons, not fminf, so that a NaN stays one.
  const float g = gate > glu.limit ? glu.limit : gate;
  const float u = up > glu.limit ? glu.limit : (up < -glu.limit ? -glu.limit : up);
  const float decay = __expf(-g * fmaf(glu.cubic * g, g, glu.slope));
  return (u + glu.shift) * __fdividef(g, 1 + decay);
}

// sums[tile][n] is an mma fragment of tokens 8n to 8n + 7, and unit_of(n, token) is for a token of that fragment.
template <int Tiles, int Columns, class UnitOf>
KILN_INLINE void apply_units(SumTile<Tiles, Columns>& sums, const float (&factors)[2], const UnitOf& unit_of) {
  KILN_UNROLL
  for (int i = 0; i < 2 * Columns; i++) {
    const float unit = unit_of(i / 2, 2 * lane_quarter() + i % 2);
    KILN_UNROLL
    for (int j = 0; j < 2 * Tiles; j++) {
      float& sum = sums[j / 2][i / 2][j % 2 * 2 + i % 2];
      sum = sum * factors[j % 2] * unit;
    }
  }
}

// Writes the results of the first `tokens` tokens. Each step runs over all the sums before the next, so that its loads
// are in flight together.
template <int Tiles, int Columns, class SlotOf>
KILN_INLINE void write_results(SumTile<Tiles, Columns>& sums, const Product& p, int matrix, int first_tile, int tokens,
                               const SlotOf& slot_of) {
  const int first_row = row_of(p, first_tile, 0), tile_rows = p.gated ? 8 : 16;
  const int rows_left = p.rows - first_row, tokens_left = tokens - 2 * lane_quarter();
  float biases[Tiles][2];
  KILN_UNROLL
  for (int i = 0; i < 2 * Tiles; i++) {
    const int row = row_of(p, first_tile + i / 2, i % 2);
    biases[i / 2][i % 2] = p.biases[i % 2] && row < p.rows ? p.biases[i % 2][i64{matrix} * p.rows + row] : 0;
  }

  int slots[Columns][2];
  KILN_UNROLL
  for (int i = 0; i < 2 * Columns; i++) {
    const int n = i / 2, e = i % 2;
    const int slot = slot_of(8 * n + 2 * lane_quarter() + e);
    slots[n][e] = 8 * n + e < tokens_left ? slot : -1;
    KILN_UNROLL
    for (int j = 0; j < 2 * Tiles; j++) sums[j / 2][n][j % 2 * 2 + e] += biases[j / 2][j % 2];
  }

  // Calls step(offset in y, the top row's sum, the bottom row's, rows from the top one on) for the tokens that count.
  const auto for_each_pair_of = [&](SumTile<Tiles, Columns>& tile, const auto& step) {
    KILN_UNROLL
    for (int i = 0; i < 2 * Columns; i++) {
      const int n = i / 2, e = i % 2;
      const i64 offset = i64{slots[n][e]} * p.y_stride + first_row;
      KILN_UNROLL
      for (int r = 0; r < Tiles; r++) {
        step(offset + r * tile_rows, tile[r][n][e], tile[r][n][2 + e], slots[n][e] < 0 ? 0 : rows_left - r * tile_rows);
      }
    }
  };
  const auto for_each_pair = [&](const auto& step) { for_each_pair_of(sums, step); };
  if (p.gated) for_each_pair([&](i64, float& top, float bottom, int) { top = apply_glu(p.glu, top, bottom); });
  if constexpr (view::Epilogue::kSteps > 0) {
    const auto finished = [&](float sum) {
      return view::Epilogue::run(sum, p.epilogue_numbers, [](int) { return 0.F; });
    };
    for_each_pair([&](i64, float& top, float& bottom, int) { top = finished(top), bottom = finished(bottom); });
  }
  if (p.residual) {
    SumTile<Tiles, Columns> others;
    for_each_pair_of(others, [&](i64 at, float& top, float& bottom, int rows) {
      top = rows > 0 ? p.residual[at] : 0;
      bottom = rows > 1 && !p.gated ? p.residual[at + 1] : 0;
    });
    if (p.residual_is_gate) {
      sums.each([&](float& sum, auto at) { sum = apply_glu(p.glu, sum, others[at]); });
    } else {
      sums.each([&](float& sum, auto at) { sum += others[at]; });
    }
  }
  if (p.y_in_pairs) {
    for_each_pair([&](i64 at, float top, float bottom, int rows) {
      if (rows > 0) *reinterpret_cast<float2*>(p.y + at) = make_float2(top, bottom);
    });
  } else {
    for_each_pair([&](i64 at, float top, float bottom, int rows) {
      if (rows > 0) p.y[at] = top;
      if (rows > 1 && !p.gated) p.y[at + 1] = bottom;
    });
  }
}

// A warp writes one tile of a slot that is skipped. Its sums mean nothing, and may not even be finite.
KILN_INLINE void write_zeros(const Product& p, int tile, int slot) {
  const int tile_rows = p.gated ? 8 : 16, row = tile * tile_rows + lane_index();
  if (lane_index() < tile_rows && row < p.rows && p.experts[slot] == p.kNoExpert) p.y[i64{slot} * p.y_stride + row] = 0;
}

// write_results() for one fragment, in slots that follow each other. Here every instruction delays the next kernel.
KILN_INLINE void write_few(SumTile<1, 1>& sums, const Product& p, const Expert& expert, int tile,
                           const float (&factors)[2], int first_slot, int tokens) {
  if (p.is_skipped(first_slot)) return write_zeros(p, tile, first_slot);
  const float unit = Expert::unit(p, first_slot);
  apply_units(sums, factors, [&](int, int) { return unit; });
  if (!p.plain)
    return write_results(sums, p, expert.matrix, tile, tokens, [&](int token) { return first_slot + token; });
  const int row = 16 * tile + 2 * lane_row();
  KILN_UNROLL
  for (int e = 0, token = 2 * lane_quarter(); e < 2; e++, token++) {
    float2* to = reinterpret_cast<float2*>(p.y + (i64{first_slot + token} * p.y_stride + row));
    if (token < tokens && row < p.rows) *to = make_float2(sums[0][0][e], sums[0][0][2 + e]);
  }
}

// Whether these tiles are whole, and the product wants nothing but its sums, in slots that follow each other.
KILN_INLINE bool is_plain(const Product& p, int first_tile, int tiles) {
  return p.plain && !p.experts && 16 * (first_tile + tiles) <= p.rows;
}

// write_results() for those, in a quarter of the instructions.
template <int Tiles, int Columns>
KILN_INLINE void write_plain(const SumTile<Tiles, Columns>& sums, const Product& p, int first_slot, int first_tile) {
  float* first = p.y + i64{first_slot + 2 * lane_quarter()} * p.y_stride + 16 * first_tile + 2 * lane_row();
  KILN_UNROLL
  for (int i = 0; i < 2 * Columns; i++) {
    const int n = i / 2, e = i % 2;
    float2* to = reinterpret_cast<float2*>(first + i64{8 * n + e} * p.y_stride);
    KILN_UNROLL
    for (int r = 0; r < Tiles; r++) to[8 * r] = make_float2(sums[r][n][e], sums[r][n][2 + e]);
  }
}

}  // namespace kiln::gpu
