// The tuned constants of the matmul kernels. `bench_tune_matmul` prints the sweeps that they come from.
#pragma once

#include <algorithm>
#include <array>

#include "ops/matmul/method.hpp"

namespace kiln::ops::tuning {

// Two blocks of the one-token kernel can share a multiprocessor, less the 1 KiB that the driver keeps of each, so that
// one launch starts while the other ends. The few-token kernel needs a whole one for x and its registers.
inline constexpr int multiprocessor_bytes = 228 << 10;
inline constexpr int over_half_bytes = 114 << 10;
inline constexpr int shared_ring_bytes = 112 << 10;
inline constexpr int sole_ring_bytes = 200 << 10;
inline constexpr int direct_stream_bytes = 96 << 10;
inline constexpr int most_ring_stages = 8;
inline constexpr int bytes_in_flight = 36 << 10;  ///< of a block

/// Copies of a codebook spare bank conflicts only from 16 on, so a kernel that has no room for those makes one.
inline int codebook_copies(const quant::FormatInfo& format) {
  constexpr int room = 32 << 10, least_of_use = 16;
  const int copies = room / std::max(format.codebook_bytes, 1);
  return format.codebook_bytes > 0 && copies >= least_of_use ? copies : 1;
}

inline constexpr int stream_trigger_steps = 4;
inline constexpr int vector_trigger_steps = 2;
inline constexpr int vector_long_stream = 300 << 10;  ///< bytes of one multiprocessor
inline constexpr int codebook_strip_bytes = 880;      ///< IQ3_S's; smaller strips with a codebook take as long
inline constexpr int vector_tiles = 16;

// For the one-token kernel in a graph, where the launch before it is known. These come from whole models.
inline constexpr int trigger_steps_in_turn = 4;
inline constexpr int least_stream_apart = 24 << 10, long_stream_in_turn = 160 << 10;
inline constexpr int attending_share_to_spare = 8;  ///< it leaves up to an eighth of the multiprocessors to attention

/// Beyond this, one launch for several formats gains too little to be worth its compile.
inline constexpr int most_mixed_tokens = 64;
inline constexpr int most_narrow_rows = 512, most_narrow_tokens = 32;
inline constexpr int narrow_blocks_per_sm = 2;

inline constexpr double slots_per_expert_to_sort = 0.6;

struct WarpgroupTile {
  gpu::TileShape shape;  ///< tokens, warps, row tiles, x stages, weight stages, chunks of an x stage
  int group_steps;
};

/// For Bucket::Size::tile16 and on.
inline constexpr std::array<WarpgroupTile, 5> warpgroup_tiles{{
    {{16, 8, 1, 4, 5, 4}, 4},
    {{32, 8, 1, 4, 4, 4}, 4},
    {{64, 8, 1, 5, 3, 2}, 4},
    {{128, 8, 1, 6, 3, 1}, 2},
    {{128, 8, 2, 6, 3, 1}, 2},
}};

/// The large tile of formats that are slow to decode, whose weights each meet twice the tokens.
inline constexpr WarpgroupTile wide_tile{{256, 8, 1, 4, 3, 1}, 2};

struct TiledTile {
  Method::Math math;
  gpu::TileShape shape;
  int blocks_per_sm;
};

inline constexpr std::array<TiledTile, 12> tiled_tiles{{
    {Method::Math::f16, {64, 8, 2, 2, 0}, 1},
    {Method::Math::f16, {32, 8, 2, 2, 0}, 1},
    {Method::Math::f16, {16, 8, 1, 2, 0}, 1},
    {Method::Math::int8, {64, 8, 2, 2, 0}, 1},
    {Method::Math::int8, {32, 8, 2, 2, 0}, 1},
    {Method::Math::int8, {16, 8, 1, 2, 0}, 2},
    {Method::Math::f16_volta, {64, 8, 4, 2, 0}, 1},  // these three are guesses
    {Method::Math::f16_volta, {32, 4, 4, 2, 0}, 2},
    {Method::Math::f16_volta, {16, 4, 4, 2, 0}, 2},
    {Method::Math::dp4a, {32, 8, 1, 2, 0}, 1},
    {Method::Math::dp4a, {16, 8, 1, 2, 0}, 1},
    {Method::Math::f32, {16, 8, 1, 2, 0}, 1},
}};

// What the geometry's estimates assume of one multiprocessor, in microseconds. Only their ratios matter.
inline constexpr double memory_per_byte = 1 / 33e3;  ///< when all read at once
inline constexpr double l2_per_byte = 1 / 55e3;
inline constexpr double tile_k_tile_per_token = 0.00125;  ///< 16 rows by 256 columns on the tensor cores
inline constexpr double large_tile_cost = 0.94;           ///< it moves fewer bytes, which counts at the power limit
inline constexpr double large_float_tile_cost = 0.85;
inline constexpr double tile_k_tile_decode = 0.085;
inline constexpr double warp_step = 0.45;       ///< one tile's k-tile, when a warp has the multiprocessor to itself
inline constexpr double scheduler_step = 0.29;  ///< the same, of each of the warps that share a scheduler
inline constexpr double idle_warp = 0.01;
inline constexpr double staging = 0.8;
inline constexpr double staging_per_byte = 1 / 55e3;
inline constexpr double pair_exchange = 0.4;
inline constexpr double mail_exchange = 1.2;

// The same for products of views, from `bench_layers products`.
inline constexpr double dot_weights_per_microsecond = 12e3;
inline constexpr double small_tile_step = 1.2;
inline constexpr double large_tile_step = 0.8;
inline constexpr int strided_tiles_per_multiprocessor = 2;
inline constexpr std::int64_t dot_threads_wanted = 64 << 10;

}  // namespace kiln::ops::tuning
