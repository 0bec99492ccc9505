// From a warp's sums to y: units, bias, and then rope or else gate, a generated chain, residual.
#pragma once

#include "matmul/regular_results.cuh"

namespace kiln::gpu {

KILN_INLINE void add_to(float (&sums)[4], float4 v) { sums[0] += v.x, sums[1] += v.y, sums[2] += v.z, sums[3] += v.w; }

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

// A sum that does not count gets the bias of the last row or token that does, so that no load needs a branch.
template <int Tiles, int Columns>
KILN_INLINE void add_biases(SumTile<Tiles, Columns>& sums, const Product& p, int matrix, int first_tile, int first_slot,
                            int tokens) {
  KILN_UNROLL
  for (int i = 0; i < 2 * Tiles; i++) {
    const int r = i / 2, half = i % 2, row = min(row_of(p, first_tile + r, half), p.rows - 1);
    const float* const biases = p.biases[half];
    KILN_UNROLL
    for (int j = 0; j < 2 * Columns; j++) {
      const int slot = first_slot + min(j / 2 * 8 + j % 2 + 2 * lane_quarter(), tokens - 1);
      sums[r][j / 2][2 * half + j % 2] +=
          biases ? biases[i64{matrix} * p.rows + i64{slot} * p.bias_strides[half] + row] : 0;
    }
  }
}

// The results go to the top rows.
template <int Tiles, int Columns>
KILN_INLINE void apply_gate(SumTile<Tiles, Columns>& sums, const Product& p) {
  sums.each([&](float& sum, auto at) {
    if (at.half == 0) sum = apply_glu(p.glu, sum, sums[{at.row, at.column, 1, at.odd}]);
  });
}

// What does not depend on how the results are stored. Without experts, the slots follow each other.
template <int Tiles, int Columns>
KILN_INLINE void apply_last_steps(SumTile<Tiles, Columns>& sums, const Product& p, int matrix, int first_tile,
                                  int first_slot, int tokens) {
  if (p.biases[0] || p.biases[1]) add_biases(sums, p, matrix, first_tile, first_slot, tokens);
  if (p.gated) apply_gate(sums, p);
  if constexpr (view::Epilogue::kSteps > 0) sums.each([&](float& sum, auto) { sum = apply_epilogue(p, sum); });
}

// What RegularResults does, for any other product.
template <int Tiles, int Columns, class SlotOf>
KILN_INLINE void write_irregular(SumTile<Tiles, Columns>& sums, const Product& p, int first_tile, int tokens,
                                 const SlotOf& slot_of) {
  const int first_row = row_of(p, first_tile, 0), tile_rows = p.gated ? 8 : 16;
  const int rows_left = p.rows - first_row, tokens_left = tokens - 2 * lane_quarter();
  int slots[Columns][2];
  KILN_UNROLL
  for (int i = 0; i < 2 * Columns; i++) {
    const int n = i / 2, e = i % 2;
    const int slot = slot_of(8 * n + 2 * lane_quarter() + e);
    slots[n][e] = 8 * n + e < tokens_left ? slot : -1;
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
  for_each_pair([&](i64 at, float top, float bottom, int rows) {
    if (rows > 0) p.y[at] = top;
    if (rows > 1 && !p.gated) p.y[at + 1] = bottom;
  });
}

// Into slots that follow each other.
template <int Tiles, int Columns>
KILN_INLINE void write_results(SumTile<Tiles, Columns>& sums, const Product& p, int matrix, int first_tile,
                               int first_slot, int tokens) {
  apply_last_steps(sums, p, matrix, first_tile, first_slot, tokens);
  if (!p.regular) return write_irregular(sums, p, first_tile, tokens, SlotsFrom{first_slot});
  const RegularResults results(sums, p, first_tile, tokens, SlotsFrom{first_slot});
  results.add_residual();
  results.write();
}

// A warp writes one tile of a slot that is skipped. Its sums mean nothing, and may not even be finite.
KILN_INLINE void write_zeros(const Product& p, int tile, int slot) {
  const int tile_rows = p.gated ? 8 : 16, row = tile * tile_rows + lane_index();
  if (lane_index() < tile_rows && row < p.rows && p.experts[slot] == p.kNoExpert) p.y[i64{slot} * p.y_stride + row] = 0;
}

// write_results() for one tile, in slots that follow each other. Here every instruction delays the next kernel.
template <int Columns, class UnitOf>
KILN_INLINE void write_few(SumTile<1, Columns>& sums, const Product& p, const Expert& expert, int tile,
                           const float (&factors)[2], int first_slot, int tokens, const UnitOf& unit_of) {
  if (p.is_skipped(first_slot)) return write_zeros(p, tile, first_slot);
  const float unit = Expert::unit(p, first_slot);
  apply_units(sums, factors, [&](int n, int token) { return unit * unit_of(n, token); });
  write_results(sums, p, expert.matrix, tile, first_slot, tokens);
}

KILN_INLINE void write_one(SumTile<1, 1>& sums, const Product& p, const Expert& expert, int tile, float factor,
                           int slot) {
  write_few(sums, p, expert, tile, {factor, factor}, slot, 1, [](int, int) { return 1.F; });
}

}  // namespace kiln::gpu
