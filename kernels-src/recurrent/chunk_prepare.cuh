// The first kernel of the chunked form (see chunk.cuh). The grid is (chunk, head, sequence) for a gate by column.
// Otherwise its second side counts each key head's heads in fours, and a warp takes one of those.
#pragma once

#include "arch/warp.cuh"
#include "recurrent/chunk.cuh"

namespace kiln::gpu::view {

using Square = float[ChunkLayout::kTokens][ChunkLayout::kPitch];

KILN_INLINE void store_in_tile(u8* tile, int token, int column, float4 v) {
  const SplitPair first(v.x, v.y), second(v.z, v.w);
  u8* to = tile + attention::tile_offset(ChunkLayout::kTokens, token, column / 8) + column % 8 * 2;
  *reinterpret_cast<uint2*>(to) = {first.high, second.high};
  *reinterpret_cast<uint2*>(to + ChunkLayout::kPlaneBytes) = {first.low, second.low};
}

// A lane has a column of two rows.
KILN_INLINE void store_in_square(u8* square, int row, float upper, float lower) {
  const int unit = chunk_lane() / 8, within = chunk_lane() % 8 * 2;
  const SplitPair pair(upper, lower);
  KILN_UNROLL
  for (int i = 0; i < 4; i++) {
    u8* to = square + attention::tile_offset(ChunkLayout::kTokens, row + i % 2, unit + i / 2 * 4) + within;
    *reinterpret_cast<u16*>(to) = (i < 2 ? pair.high : pair.low) >> (i % 2 * 16);
  }
}

// T by forward substitution. `couplings` is A without its rates, and a lane has a token's rate and makes its column.
KILN_INLINE void store_inverse(u8* square, const Square& couplings, float rate) {
  float column[ChunkLayout::kTokens];
  KILN_UNROLL
  for (int t = 0; t < ChunkLayout::kTokens; t++) {
    float sum = t == chunk_lane() ? 1 : 0;
    KILN_UNROLL
    for (int s = 0; s < t; s += 4) {
      const float4 four = reinterpret_cast<const float4&>(couplings[t][s]);
      const float factors[4] = {four.x, four.y, four.z, four.w};
      KILN_UNROLL
      for (int i = 0; i < 4 && s + i < t; i++) sum -= factors[i] * column[s + i];
    }
    column[t] = sum * __shfl_sync(kAllLanes, rate, t);
    if (t % 2 == 1) store_in_square(square, t - 1, column[t - 1], column[t]);
  }
}

// Past the last token it is empty.
KILN_INLINE Row token_row(const Strided& tensor, int head, int token) {
  const int wanted = blockIdx.x * ChunkLayout::kTokens + token;
  Row row = tensor.row(head, wanted, blockIdx.z);
  if (wanted >= tensor.sizes[2]) row.length = 0;
  return row;
}

KILN_INLINE u8* record_of(u8* all, int bytes, int head, int heads) {
  return all + ((i64{blockIdx.z} * heads + head) * gridDim.x + blockIdx.x) * bytes;
}

// K K' and Q K', with a warp for each half of each.
KILN_INLINE void multiply_by_keys(const u8* tiles, Square* products, int warp) {
  const u32 keys = shared_address(tiles), own = keys + warp / 2 * ChunkLayout::kTileBytes;
  float sums[4][4] = {};
  KILN_UNROLL
  for (int across = 0; across < ChunkLayout::kColumns / 16; across++) {
    const SplitSquare a = SplitSquare::in_tile<As::a>(own, warp % 2, across);
    KILN_UNROLL
    for (int n = 0; n < 2; n++)
      multiply_split(sums[2 * n], sums[2 * n + 1], a, SplitSquare::in_tile<As::b_rows>(keys, n, across));
  }
  KILN_UNROLL
  for (int i = 0; i < 16; i++)
    products[warp / 2][warp % 2 * 16 + i % 4 / 2 * 8 + chunk_lane() / 4][i / 4 * 8 + chunk_lane() % 4 * 2 + i % 2] =
        sums[i / 4][i % 4];
}

template <bool Mamba>
KILN_INLINE void prepare_by_head(const ChunkArguments& c) {
  using L = ChunkLayout;
  constexpr int kEach = L::kTokens / L::kWarps;
  constexpr float kLeastGate = -64;  // as good as minus infinity, whose differences would be NaN
  const RecurrenceArguments& a = c.recurrence;
  u8* const tiles = dynamic_shared();
  Square* const products = reinterpret_cast<Square*>(tiles + 2 * L::kTileBytes);
  const int warp = threadIdx.x / kWarpSize, lane = chunk_lane(), key_head = blockIdx.y % a.key_heads;
  const int member = blockIdx.y / a.key_heads * L::kWarps + warp;
  const int head = Mamba ? key_head * a.group + member : member * a.key_heads + key_head;
  const int token = blockIdx.x * L::kTokens + lane;

  float4 loaded[2][kEach];
  KILN_UNROLL
  for (int i = 0; i < 2 * kEach; i++)
    loaded[i % 2][i / 2] = load_four(token_row(i % 2 == 0 ? a.k : a.q, key_head, warp * kEach + i / 2), 4 * lane);
  float rate = 0, gate = 0, skip = 0;
  if (member < a.group && token < a.v.sizes[2]) {
    rate = Mamba ? mamba_step(a, head, token, blockIdx.z) : a.rate.at(0, head, token, blockIdx.z);
    gate = a.gate.at(0, head, token, blockIdx.z) * (Mamba ? rate : 1);
    if (Mamba && a.skip.data != nullptr) skip = a.skip.at(0, head) / a.scale;
  }
  u8* const keys = record_of(c.keys, 2 * L::kTileBytes, key_head, a.key_heads);
  KILN_UNROLL
  for (int i = 0; i < 2 * kEach; i++) {
    store_in_tile(tiles + i % 2 * L::kTileBytes, warp * kEach + i / 2, 4 * lane, loaded[i % 2][i / 2]);
    if (member < L::kWarps)
      store_in_tile(keys + i % 2 * L::kTileBytes, warp * kEach + i / 2, 4 * lane, loaded[i % 2][i / 2]);
  }
  __syncthreads();
  multiply_by_keys(tiles, products, warp);
  __syncthreads();
  if (member >= a.group) return;

  // The logarithms of the decays, to the base 2.
  const float own = lane_scan(greater(gate, kLeastGate)) * 1.442695041F, own_factor = Mamba ? rate : 1;
  u8* const record = record_of(c.heads, L::kHeadBytes, head, a.v.sizes[1]);
  float* const factors = reinterpret_cast<float*>(record + 2 * L::kSquareBytes);
  factors[lane] = fast_exp2(own);
  factors[L::kTokens + lane] = fast_exp2(__shfl_sync(kAllLanes, own, L::kTokens - 1) - own) * own_factor;
  Square& couplings = reinterpret_cast<Square*>(tiles)[warp];
#pragma unroll 4
  for (int t = 0; t < L::kTokens; t += 2) {
    float p[2];
    KILN_UNROLL
    for (int i = 0; i < 2; i++) {
      const float decay = fast_exp2(__shfl_sync(kAllLanes, own, t + i) - own);
      p[i] = t + i >= lane ? products[1][t + i][lane] * decay * own_factor + (t + i == lane ? skip : 0) : 0;
      if (!Mamba) couplings[t + i][lane] = products[0][t + i][lane] * decay;
    }
    store_in_square(record, t, p[0], p[1]);
  }
  __syncwarp();
  if (!Mamba) store_inverse(record + L::kSquareBytes, couplings, rate);
}

KILN_INLINE float4 times(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
KILN_INLINE float add_dot(float sum, float4 a, float4 b) { return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

// Quotients of decays could overflow here. So four lanes carry each key through the later tokens' decays.
KILN_INLINE void prepare_by_column(const ChunkArguments& c) {
  using L = ChunkLayout;
  constexpr int kEach = L::kTokens / L::kWarps, kVec4s = L::kColumns / 4;
  const RecurrenceArguments& a = c.recurrence;
  auto* const staged = reinterpret_cast<float4(*)[L::kTokens][kVec4s]>(dynamic_shared());  // k, q, decay
  Square* const products = reinterpret_cast<Square*>(staged + 3);
  const int warp = threadIdx.x / kWarpSize, lane = chunk_lane(), head = blockIdx.y;
  u8* const keys = record_of(c.keys, 3 * L::kTileBytes, head, gridDim.y);
  u8* const record = record_of(c.heads, L::kHeadBytes, head, gridDim.y);

  const float rate = load_four(token_row(a.rate, head, lane), 0).x;
  float4 loaded[3][kEach];
  KILN_UNROLL
  for (int i = 0; i < 3 * kEach; i++) {
    const Strided& tensor = i % 3 == 0 ? a.k : i % 3 == 1 ? a.q : a.gate;
    loaded[i % 3][i / 3] =
        load_four(token_row(tensor, i % 3 < 2 ? head % a.key_heads : head, warp * kEach + i / 3), 4 * lane);
  }
  KILN_UNROLL
  for (int i = 0; i < 3 * kEach; i++) {
    float4& v = loaded[i % 3][i / 3];
    if (i % 3 == 2) v = {fast_exp(v.x), fast_exp(v.y), fast_exp(v.z), fast_exp(v.w)};
    staged[i % 3][warp * kEach + i / 3][lane] = v;
  }
  __syncthreads();

  float4 decay{1, 1, 1, 1};
  for (int t = 0; t < warp * kEach; t++) decay = times(decay, staged[2][t][lane]);
  KILN_UNROLL
  for (int i = 0; i < kEach; i++) {
    decay = times(decay, loaded[2][i]);
    KILN_UNROLL
    for (int tile = 0; tile < 2; tile++)
      store_in_tile(keys + tile * L::kTileBytes, warp * kEach + i, 4 * lane, times(decay, loaded[tile][i]));
  }
  if (warp == L::kWarps - 1) reinterpret_cast<float4*>(record + 2 * L::kSquareBytes)[lane] = decay;

  const int s = threadIdx.x / 4, slice = threadIdx.x % 4;
  float4 key[kVec4s / 4];
  KILN_UNROLL
  for (int i = 0; i < kVec4s / 4; i++) key[i] = staged[0][s][4 * i + slice];
#pragma unroll 1
  for (int t = warp * kEach; t < L::kTokens; t++) {
    float sums[2][2] = {};
    KILN_UNROLL
    for (int i = 0; i < kVec4s / 4; i++) {
      if (t > s) key[i] = times(key[i], staged[2][t][4 * i + slice]);
      KILN_UNROLL
      for (int tile = 0; tile < 2; tile++)
        sums[tile][i % 2] = add_dot(sums[tile][i % 2], key[i], staged[tile][t][4 * i + slice]);
    }
    KILN_UNROLL
    for (int tile = 0; tile < 2; tile++) products[tile][t][s] = lane_sum<4>(sums[tile][0] + sums[tile][1]);
  }
  KILN_UNROLL
  for (int i = 0; i < kVec4s / 4; i++) store_in_tile(keys + 2 * L::kTileBytes, s, 16 * i + 4 * slice, key[i]);
  __syncthreads();

  if (warp == 0) return store_inverse(record + L::kSquareBytes, products[0], rate);
  for (int t = 2 * (warp - 1); t < L::kTokens; t += 2 * (L::kWarps - 1))
    store_in_square(record, t, t >= lane ? products[1][t][lane] : 0, t + 1 >= lane ? products[1][t + 1][lane] : 0);
}

template <Chunking Kind>
__global__ void __launch_bounds__(ChunkLayout::kThreads, 3) prepare_chunks(const ChunkArguments c) {
  static_assert(ChunkLayout{Kind}.prepare_bytes() == KILN_SHARED_BYTES);
  allow_next_kernel();
  wait_for_previous_kernel();
  if constexpr (Kind == Chunking::delta_by_column) {
    prepare_by_column(c);
  } else {
    prepare_by_head<Kind == Chunking::mamba>(c);
  }
}

}  // namespace kiln::gpu::view
