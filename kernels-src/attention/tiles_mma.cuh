// Attention for many queries with mma, from Volta on. Each warp has 16 rows. The values of a tile load during its
// product with the keys, and the next keys during that with the values.
#pragma once

#include "attention/queries.cuh"
#include "attention/tiles.cuh"
#include "kiln/pdl.cuh"
#if KILN_HAS_MMA_K8
#include "attention/warp_products.cuh"
#else
#include "attention/warp_products_volta.cuh"
#endif

namespace kiln::gpu::attention {

template <class C, int Bytes>
KILN_INLINE void start_tile_copy(u8* to, const u8* from) {
  KILN_UNROLL
  for (int at = 0; at < Bytes; at += C::kThreads * kUnit) {
    start_copy(to + threadIdx.x * kUnit + at, from + threadIdx.x * kUnit + at);
  }
  commit_copies();
}

KILN_INLINE void finish_tile_copy() {
  wait_for_copies<0>();
  __syncthreads();
}

template <class C>
KILN_INLINE void run_tiles_mma(const PassArguments& a) {
  constexpr TileLayout kLayout = C::kLayout;
  static_assert(kLayout.bytes() == KILN_SHARED_BYTES);
  const Operands& o = a.operands;
  const int warp = warp_uniform(threadIdx.x / kWarpSize);
  u8* const queries = dynamic_shared() + warp * kWarpRows * C::kKeySize * 2;
  u8* const keys = dynamic_shared() + kLayout.keys_at();
  u8* const values = dynamic_shared() + kLayout.values_at();
  float* const units = reinterpret_cast<float*>(dynamic_shared() + kLayout.units_at()) + warp * kWarpRows;
  wait_for_previous_kernel();
  allow_next_kernel();

  for (Share share(a); !share.done();) {
    Range range = share.next(a);
    if (!has_work(a, range)) continue;
    Item<C> item(a, range.item);
    item.kv.count_keys(o);
    const int first_row = item.first_row + warp * kWarpRows;

    __syncthreads();
    int tile = range.take_tile();
    if (range.steps > 0) start_tile_copy<C, C::kKeyTileBytes>(keys, packed_tile<C>(a, item.head_in_pass, tile));
    stage_queries<typename C::K, C::kKeySize, kWarpRows, kWarpSize>(o, item.kv, first_row, lane_index(), queries,
                                                                    units);
    __syncwarp();
    Softmax<C::kValueSize> softmax(o, item.kv, first_row, units);

    for (int left = range.steps; left > 0; left--) {
      float scores[C::kKeys / 8][4], decay[2];
      finish_tile_copy();
      start_tile_copy<C, C::kValueTileBytes>(values, packed_tile<C>(a, item.head_in_pass, tile) + C::kKeyTileBytes);
      multiply_keys<typename C::K, C::kKeySize>(scores, queries, keys);
      softmax.template weigh<8>(o, scores, a.first_key + tile * C::kKeys, range.mixed(tile), decay);
      shrink_sums(softmax, decay);

      finish_tile_copy();
      tile = range.take_tile();
      if (left > 1) start_tile_copy<C, C::kKeyTileBytes>(keys, packed_tile<C>(a, item.head_in_pass, tile));
      multiply_values<typename C::V>(softmax.sums, scores, values);
    }
    settle_sums(softmax);
    finish_range<C>(a, range, warp, softmax);
  }
}

template <class C>
__global__ void __launch_bounds__(C::kThreads, C::kKeySize > 64 ? 1 : 3) tiles_mma(const PassArguments a) {
  run_tiles_mma<C>(a);
}

}  // namespace kiln::gpu::attention
