// The epilogue of the products that models have: whole tiles of rows, in aligned memory.
#pragma once

#include "arch/half.cuh"
#include "matmul/last_steps.cuh"
#include "matmul/tile.cuh"

namespace kiln::gpu {

KILN_INLINE const float2* turn_of(const Heads& heads, int slot, int row) {
  return reinterpret_cast<const float2*>(heads.turns) + (i64{slot} * heads.pairs + (row / 2 & heads.pairs - 1));
}

// An address takes one instruction, which is cheaper than to keep it from one step to the next.
template <class T>
struct Rows {
  u64 first;
  u32 stride;

  KILN_INLINE Rows(const void* data, u32 bytes) : first(__cvta_generic_to_global(data)), stride(kept(bytes)) {}
  KILN_INLINE T* operator[](u32 row) const {
    return static_cast<T*>(__cvta_global_to_generic(first + u64{row} * stride));
  }
};

// The results of a regular product, which take few instructions each. The first `tokens` tokens count, and
// slot_of(token) gives their slots. Each step runs over all the sums, so that its loads are in flight together.
template <int Tiles, int Columns, class SlotOf>
class RegularResults {
 public:
  KILN_INLINE RegularResults(SumTile<Tiles, Columns>& sums, const Product& p, int first_tile, int tokens,
                             const SlotOf& slot_of)
      : sums_(sums),
        p_(p),
        slot_of_(slot_of),
        first_tile_(first_tile),
        tiles_(Tiles == 1 ? 1 : p.tiles - first_tile),
        tokens_(first_tile < p.tiles ? tokens - 2 * lane_quarter() : 0) {}

  // It may come before other blocks' sums are added.
  KILN_INLINE void add_residual() const {
    if (!p_.residual) return;
    const Rows<const float2> rows(p_.residual + pair_row(), p_.y_stride * sizeof(float));
    each(slot_of_, [&](int slot, int r, float& top, float& bottom, bool counts) {
      const float2 pair = counts ? rows[slot][8 * r] : float2{};
      top += pair.x, bottom += pair.y;
    });
  }

  // After the last steps.
  KILN_INLINE void write() const {
    if (p_.gated) return write_tops();
    if (p_.heads.turns) turn();
    p_.heads.cells ? write_to_cells() : write_pairs();
  }

  KILN_INLINE void write_tops() const {
    const Rows<float> rows(p_.y + 8 * first_tile_ + row_at_position(lane_row()), p_.y_stride * sizeof(float));
    each(slot_of_, [&](int slot, int r, float top, float /*bottom*/, bool counts) {
      if (counts) rows[slot][8 * r] = top;
    });
  }

  KILN_INLINE void write_pairs() const {
    const Rows<float2> rows(p_.y + pair_row(), p_.y_stride * sizeof(float));
    each(slot_of_, [&](int slot, int r, float top, float bottom, bool counts) {
      if (counts) rows[slot][8 * r] = make_float2(top, bottom);
    });
  }

 private:
  static constexpr int kMostInFlight = 16;  // loads of pairs; more would spill

  KILN_INLINE int pair_row() const { return 16 * first_tile_ + 2 * lane_row(); }

  // Calls step(slot_of(token), tile, the top row's sum, the bottom row's, whether they count).
  template <class Of, class Step>
  KILN_INLINE void each(const Of& slot_of, const Step& step) const {
    int slots[2 * Columns];
    KILN_UNROLL
    for (int i = 0; i < 2 * Columns; i++) slots[i] = slot_of(i / 2 * 8 + i % 2 + 2 * lane_quarter());
    KILN_UNROLL
    for (int i = 0; i < 2 * Columns * Tiles; i++) {
      const int n = i / Tiles / 2, e = i / Tiles % 2, r = i % Tiles;
      step(slots[i / Tiles], r, sums_[r][n][e], sums_[r][n][2 + e], 8 * n + e < tokens_ && r < tiles_);
      if (i % kMostInFlight == kMostInFlight - 1) __syncwarp();
    }
  }

  // A lane's two rows of a tile are one of rope's pairs.
  KILN_INLINE void turn() const {
    each(slot_of_, [&](int slot, int r, float& top, float& bottom, bool counts) {
      const float2 by = counts ? *turn_of(p_.heads, slot, pair_row() + 16 * r) : float2{};
      const float first = top;
      top = first * by.x - bottom * by.y;
      bottom = first * by.y + bottom * by.x;
    });
  }

  KILN_INLINE void write_to_cells() const {
    const Rows<u32> rows(reinterpret_cast<u16*>(p_.y) + pair_row(), p_.y_stride * sizeof(u16));
    const auto cell_of = [&](int token) {
      const int slot = slot_of_(token);
      const u64 cell = token - 2 * lane_quarter() < tokens_ ? p_.heads.cells[slot] : 0;
      return cell < p_.heads.cell_count ? int(cell) : -1;
    };
    each(cell_of, [&](int cell, int r, float top, float bottom, bool counts) {
      if (counts && cell >= 0) rows[cell][8 * r] = pack_halves(top, bottom);
    });
  }

  SumTile<Tiles, Columns>& sums_;
  const Product& p_;
  SlotOf slot_of_;
  int first_tile_, tiles_, tokens_;  // the last counts from this lane's first
};

// For slots that follow each other.
struct SlotsFrom {
  int first;
  KILN_INLINE int operator()(int token) const { return first + token; }
};

}  // namespace kiln::gpu
