// What comes before a tile kernel. The first blocks survey the mask and cut the work into shares. The others pack keys
// and values into the tiles that the tensor cores read, so that the tile kernels know no format and no ragged edge.
#pragma once

#include "attention/tiles.cuh"
#include "kiln/pdl.cuh"

namespace kiln::gpu::attention {

// A warp looks at one key tile, and the block writes a byte of each bit set.
template <class C>
KILN_INLINE void survey_tiles(const PassArguments& a) {
  constexpr int kLineLanes = C::kKeys / 8;
  __shared__ Sight<bool> found[kSurveyTiles];
  const u32 groups = ceil_div(a.key_tiles, kSurveyTiles), group = blockIdx.x % groups, index = blockIdx.x / groups;
  const int warp = threadIdx.x / kWarpSize, tile = group * kSurveyTiles + warp;
  KvHead kv(a.operands, (a.first_head / a.heads_per_survey + index / a.row_tiles) * a.heads_per_survey);
  kv.count_keys(a.operands);

  const int first_key = a.first_key + tile * C::kKeys;
  const Sight<bool> own =
      survey<1>(a.operands, kv, a.first_row + index % a.row_tiles * C::kRows, C::kRows, first_key, C::kKeys,
                first_key + lane_index() % kLineLanes * 8, lane_index() / kLineLanes, kWarpSize / kLineLanes);
  const Sight<bool> all{__any_sync(kAllLanes, own.live) != 0, __any_sync(kAllLanes, own.mixed) != 0};
  if (lane_index() == 0) found[warp] = all;
  __syncthreads();
  if (warp > 0) return;
  const u32 live = __ballot_sync(kAllLanes, found[lane_index() % kSurveyTiles].live);
  const u32 mixed = __ballot_sync(kAllLanes, found[lane_index() % kSurveyTiles].mixed);
  if (lane_index() > 0) return;
  reinterpret_cast<u8*>(&a.sights[index].live)[group] = live;
  reinterpret_cast<u8*>(&a.sights[index].mixed)[group] = mixed;
}

// A weight of zero does not stop a NaN on the tensor cores. So a value that is not finite becomes zero and its key
// NaN, which spoils just the rows that see it.
template <class C>
KILN_INLINE void pack(const PassArguments& a, u32 block) {
  constexpr int kRowLanes = C::kKeySize / 8, kKeysAtOnce = kPrepareThreads / kRowLanes;
  constexpr int kRounds = kPackUnits / kPrepareThreads;
  const Operands& o = a.operands;
  const u32 head = block % a.heads;
  const int unit = threadIdx.x % kRowLanes;
  const int first = block / a.heads * (kRounds * kKeysAtOnce) + threadIdx.x / kRowLanes;
  KvHead kv(o, a.first_head + head);
  kv.count_keys(o);

  int listed[kRounds];
  KILN_UNROLL
  for (int i = 0; i < kRounds; i++) listed[i] = kv.listed_cell(o, a.first_key + first + i * kKeysAtOnce);
  Unit keys[kRounds] = {}, values[kRounds] = {};
  KILN_UNROLL
  for (int i = 0; i < kRounds; i++) {
    const int key = a.first_key + first + i * kKeysAtOnce;
    if (key < kv.keys && 8 * unit < o.key_size) {
      keys[i] = load_operands<typename C::K>(kv.start(o.k) + cell_in(o, listed[i]) * o.k.token, unit);
    }
    if (key < kv.keys && 8 * unit < o.value_size) {
      values[i] = load_operands<typename C::V>(kv.start(o.v) + cell_in(o, listed[i]) * o.v.token, unit);
    }
  }
  KILN_UNROLL
  for (int i = 0; i < kRounds; i++) {
    const u32 key = first + i * kKeysAtOnce;
    if (key >= a.key_tiles * C::kKeys) break;
    if (!is_finite<typename C::V>(values[i])) values[i] = {}, keys[i].pairs[0] = as_bits(not_a_number());
    u8* to = packed_tile<C>(a, head, key / C::kKeys) + tile_offset(C::kKeys, packed_position(key % C::kKeys), unit);
    *reinterpret_cast<Unit*>(to) = keys[i];
    if (C::kValueSize == C::kKeySize || unit < C::kValueSize / 8)
      *reinterpret_cast<Unit*>(to + C::kKeyTileBytes) = values[i];
  }
}

template <class C>
KILN_INLINE void run_prepare(const PassArguments& a) {
  wait_for_previous_kernel();
  allow_next_kernel();
  if (blockIdx.x >= a.survey_blocks) return pack<C>(a, blockIdx.x - a.survey_blocks);
  survey_tiles<C>(a);
  if (last_block_to_arrive(a.flags, a.survey_blocks)) cut_shares(a);
}

template <class C>
__global__ void __launch_bounds__(kPrepareThreads, 4) prepare(const PassArguments a) {
  run_prepare<C>(a);
}

}  // namespace kiln::gpu::attention
