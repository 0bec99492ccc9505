// Attention for many queries on Hopper. One warp feeds rings of key and value tiles by bulk copies. Two warpgroups of
// 64 rows take turns on the tensor cores, and each also runs a tile's softmax under the previous tile's second product.
#pragma once

#include "arch/bulk_copy.cuh"
#include "arch/wgmma_shared.cuh"
#include "attention/queries.cuh"
#include "attention/tiles.cuh"
#include "kiln/pdl.cuh"

namespace kiln::gpu::attention {

constexpr int kGroupRows = 64, kConsumerWarps = 8;

// The producer and every consumer keep their own position.
template <class C, int Bytes>
class TileRing {
 public:
  KILN_INLINE TileRing(u32 tiles, u32 barriers) : tiles_(tiles), barriers_(barriers) {}

  KILN_INLINE void init() const {
    TileRing ring = *this;
    for (int i = 0; i < C::kStages; i++, ring.advance()) ring.full().init(1), ring.empty().init(kConsumerWarps);
  }

  KILN_INLINE void produce(const u8* from) {
    empty().wait(parity_ ^ 1);
    if (elect_one()) {
      full().arrive_and_expect(Bytes);
      bulk_copy(tile(), from, Bytes, full());
    }
    advance();
  }

  [[nodiscard]] KILN_INLINE u32 acquire() const {
    full().wait(parity_);
    return tile();
  }
  KILN_INLINE void release() {
    if (lane_index() == 0) empty().arrive();
    advance();
  }

  static constexpr int kBarrierBytes = 2 * C::kStages * Barrier::kBytes;

 private:
  [[nodiscard]] KILN_INLINE u32 tile() const { return tiles_ + stage_ * Bytes; }
  [[nodiscard]] KILN_INLINE Barrier full() const { return {barriers_ + 2 * stage_ * Barrier::kBytes}; }
  [[nodiscard]] KILN_INLINE Barrier empty() const { return {full().address + Barrier::kBytes}; }
  KILN_INLINE void advance() {
    if (++stage_ == C::kStages) stage_ = 0, parity_ ^= 1;
  }

  u32 tiles_, barriers_;
  u32 stage_ = 0, parity_ = 0;
};

template <class C>
using KeyRing = TileRing<C, C::kKeyTileBytes>;
template <class C>
using ValueRing = TileRing<C, C::kValueTileBytes>;

template <class C>
KILN_INLINE void produce(const PassArguments& a, KeyRing<C> keys, ValueRing<C> values) {
  const Operands& o = a.operands;
  for (Share share(a); !share.done();) {
    Range range = share.next(a);
    if (!has_work(a, range)) continue;
    // The producer is some tiles ahead, so the queries reach L2 before they are wanted.
    const Item<C> item(a, range.item);
#pragma unroll 1
    for (int row = lane_index(); row < C::kRows; row += kWarpSize) {
      prefetch_to_l2(Row(o, item.kv, item.first_row + row).in(o.q, item.kv), o.key_size * 4);
    }
    __syncwarp();
#pragma unroll 1
    for (int left = range.steps; left > 0; left--) {
      const u8* tile = packed_tile<C>(a, item.head_in_pass, range.take_tile());
      keys.produce(tile);
      values.produce(tile + C::kKeyTileBytes);
    }
  }
}

template <class C>
KILN_INLINE void start_scores(float (&scores)[C::kKeys / 8][4], u32 queries, u32 keys) {
  constexpr bool kBfloat = kIsBfloat<typename C::K>;
  const u64 a = swizzled_operand(queries), b = swizzled_operand(keys);
  wgmma_fence();
  wgmma_from_shared<kBfloat, false>(scores, a, b);
  KILN_UNROLL
  for (int unit = 2; unit < C::kKeySize / 8; unit += 2) {
    wgmma_from_shared<kBfloat, true>(scores, a + tile_offset(kGroupRows, 0, unit) / kUnit,
                                     b + tile_offset(C::kKeys, 0, unit) / kUnit);
  }
  wgmma_commit();
}

template <class C>
KILN_INLINE void start_sums(float (&sums)[C::kValueSize / 8][4], const u32 (&weights)[C::kKeys / 16][4], u32 values) {
  constexpr bool kBfloat = kIsBfloat<typename C::V>;
  const u64 b = transposed_operand(values, C::kKeys * kPanelRow);
  wgmma_fence();
  KILN_UNROLL
  for (int i = 0; i < C::kKeys / 16; i++) {
    wgmma_transposed<kBfloat, 0>(sums, weights[i], b + tile_offset(C::kKeys, 16 * i, 0) / kUnit);
    if constexpr (C::kValueSize > 128) {
      wgmma_transposed<kBfloat, 16>(sums, weights[i], b + tile_offset(C::kKeys, 16 * i, 16) / kUnit);
    }
  }
  wgmma_commit();
}

// Named barriers: one for each warpgroup alone, and one at which each waits for its turn.
struct Warpgroup {
  int index;

  KILN_INLINE void sync() const { sync_at(1 + index, kWarpgroupSize); }
  KILN_INLINE void wait_for_turn() const { sync_at(3 + index, 2 * kWarpgroupSize); }
  KILN_INLINE void pass_turn() const { arrive_at(4 - index, 2 * kWarpgroupSize); }
};

template <class C>
KILN_INLINE void attend(const PassArguments& a, Range& range, Softmax<C::kValueSize>& softmax, Warpgroup group,
                        u32 queries, KeyRing<C>& keys, ValueRing<C>& values) {
  float scores[C::kKeys / 8][4], decay[2];
  u32 weights[C::kKeys / 16][4];
  pin_all(softmax.sums);
  start_scores<C>(scores, queries, keys.acquire());
  wgmma_wait<0>();
#pragma unroll 1
  for (int step = 0;;) {
    pin_all(scores);
    keys.release();
    const int tile = range.take_tile();
    softmax.template weigh<8>(a.operands, scores, a.first_key + tile * C::kKeys, range.mixed(tile), decay);
    pin_all(scores);

    // The wait for the next keys stands here to keep the assembler from lifting wgmma_wait() above the softmax.
    const bool last = step + 1 == range.steps;
    const u32 next_keys = last ? 0 : keys.acquire();
    wgmma_wait<0>();
    pin_all(softmax.sums);
    if (step++ > 0) values.release();
    softmax.shrink(decay);
    pack_weights<typename C::V>(weights, scores);
    pin_all(weights);
    pin_all(softmax.sums);
    if (last) break;

    group.wait_for_turn();
    start_scores<C>(scores, queries, next_keys);
    start_sums<C>(softmax.sums, weights, values.acquire());
    group.pass_turn();
    wgmma_wait<1>();
  }
  start_sums<C>(softmax.sums, weights, values.acquire());
  wgmma_wait<0>();
  pin_all(softmax.sums);
  values.release();
}

template <class C>
KILN_INLINE void consume(const PassArguments& a, int warp, KeyRing<C> keys, ValueRing<C> values) {
  constexpr int kUnitsAt = C::kLayout.units_at();
  const Operands& o = a.operands;
  const Warpgroup group{warp / 4};
  u8* const queries = dynamic_shared() + group.index * kGroupRows * C::kKeySize * 2;
  float* const units = reinterpret_cast<float*>(dynamic_shared() + kUnitsAt);
  if (group.index == 1) group.pass_turn();

  for (Share share(a); !share.done();) {
    Range range = share.next(a);
    if (!has_work(a, range)) continue;
    Item<C> item(a, range.item);
    item.kv.count_keys(o);

    group.sync();
    stage_queries<typename C::K, C::kKeySize, kGroupRows, kWarpgroupSize>(
        o, item.kv, item.first_row + group.index * kGroupRows, threadIdx.x % kWarpgroupSize, queries,
        units + group.index * kGroupRows);
    fence_async_proxy();
    group.sync();
    Softmax<C::kValueSize> softmax(o, item.kv, item.first_row + warp * kWarpRows, units + warp * kWarpRows);
    if (range.steps > 0) attend(a, range, softmax, group, shared_address(queries), keys, values);
    finish_range<C>(a, range, warp, softmax);
  }
  if (group.index == 0) group.wait_for_turn();
}

template <class C>
KILN_INLINE void run_tiles_wgmma(const PassArguments& a) {
  constexpr TileLayout kLayout = C::kLayout;
  static_assert(kLayout.bytes() == KILN_SHARED_BYTES && kLayout.warps() == kConsumerWarps);
  const int warp = warp_uniform(threadIdx.x / kWarpSize);
  const u32 shared = shared_address(dynamic_shared()), barriers = shared + kLayout.barriers_at();
  KeyRing<C> keys(shared + kLayout.keys_at(), barriers);
  ValueRing<C> values(shared + kLayout.values_at(), barriers + KeyRing<C>::kBarrierBytes);
  if (threadIdx.x == 0) {
    keys.init();
    values.init();
    fence_barrier_init();
  }
  __syncthreads();
  wait_for_previous_kernel();
  allow_next_kernel();

  if (warp >= kConsumerWarps) {
    release_registers<40>();
    if (warp == kConsumerWarps) produce(a, keys, values);
  } else {
    claim_registers<232>();
    consume(a, warp, keys, values);
  }
}

template <class C>
__global__ void __launch_bounds__(C::kThreads, 1) tiles_wgmma(const PassArguments a) {
  run_tiles_wgmma<C>(a);
}

}  // namespace kiln::gpu::attention
