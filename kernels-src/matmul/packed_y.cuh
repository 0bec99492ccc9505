// A result in the form in which the next product reads its x on Hopper, which spares that product the pass that packs
// it. The form is SwizzledImage's. The host compiles this too.
#pragma once

#include "arch/base.cuh"

namespace kiln::gpu {

struct PackedY {
  static constexpr int kRowBytes = 128;

  u8* image;     // null: y is plain f32
  float* units;  // [position]
  int positions;
  int log_piece;  // of the next product's format

  // Of the word that holds an even column and its neighbour. Positions that are 8 apart lie 8 rows apart.
  [[nodiscard]] KILN_INLINE u32 offset_of(u32 position, u32 column) const {
    const u32 quarter = column >> log_piece & 3U, vec4 = column / 4 & ((1U << log_piece) / 4 - 1);
    const u32 in_k_tile = log_piece < 6 ? vec4 : vec4 / 8 * 8 + vec4 % 4 * 2 + vec4 % 8 / 4;
    const u32 step = (column >> (log_piece + 2) << (log_piece - 2)) + in_k_tile;
    const u32 unit = (step % 4 * 2 + column / 2 % 2) ^ position % 8;
    return (step / 4 * positions + position) * kRowBytes + 16 * unit + 4 * quarter;
  }

  [[nodiscard]] KILN_INLINE u32* word_at(u32 position, u32 column) const {
    return reinterpret_cast<u32*>(image + offset_of(position, column));
  }
};

}  // namespace kiln::gpu
