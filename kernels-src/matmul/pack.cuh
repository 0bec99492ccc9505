// The pass before a many-token product: one block a row of x.
#pragma once

#include "arch/memory.cuh"
#include "kiln/pdl.cuh"
#include "matmul/activations.cuh"
#include "matmul/arguments.cuh"
#include "matmul/last_steps.cuh"
#include "matmul/packed_gate.cuh"

namespace kiln::gpu {

template <class E>
struct PieceImage : E {
  static KILN_INLINE int vec4_at(int place) { return place; }
  static KILN_INLINE u32 scaled_for(u32 peak) { return peak; }
  static KILN_INLINE void store(const Packed& packed, int position, int k_tile, int /*k_tiles*/, int vec4,
                                const Item& item, bool valid) {
    E::put({packed.image + E::offset(k_tile, position, packed.positions), valid, position}, vec4, item);
  }
};

// What wgmma reads from shared memory, so that plain bulk copies load it: [64 columns][position][128 swizzled bytes].
// A 16-byte unit is the same pair of weights in each of the four pieces, as a quad of lanes holds them.
template <int Piece>
struct SwizzledImage {
  static constexpr int kPiece = Piece, kTop = 14;

  static KILN_INLINE int vec4_at(int place) { return WarpgroupLayout::vec4_at(place, Piece); }
  static KILN_INLINE u32 scaled_for(u32 peak) { return peak; }

  static KILN_INLINE void store(const Packed& packed, int position, int k_tile, int /*k_tiles*/, int vec4,
                                const Item& item, bool valid) {
    const i64 chunk = k_tile * (Piece / 16) + vec4 / 4;
    uint4* units = reinterpret_cast<uint4*>(packed.image) + (chunk * packed.positions + position) * 8;
    const uint2 a = pack_vec4(item.vec4s[0]), b = pack_vec4(item.vec4s[1]);
    const uint2 c = pack_vec4(item.vec4s[2]), d = pack_vec4(item.vec4s[3]);
    // Neighbouring lanes trade a unit, so that each store fills whole sectors of 32 bytes.
    const bool odd = vec4 % 2;
    const uint4 low = make_uint4(a.x, b.x, c.x, d.x), high = make_uint4(a.y, b.y, c.y, d.y), given = odd ? low : high;
    const auto trade = [](u32 word) { return __shfl_xor_sync(kAllLanes, word, 1); };
    const uint4 taken = make_uint4(trade(given.x), trade(given.y), trade(given.z), trade(given.w));
    if (!valid) return;
    const int first = (vec4 / 2 * 4 + odd ^ position) & 7;
    units[first] = odd ? taken : low;
    units[first ^ 2] = odd ? high : taken;
  }
};

template <class Image>
constexpr bool kMayPackY = false;
template <int Piece>
constexpr bool kMayPackY<SwizzledImage<Piece>> = true;

// What the pass finds out about a segment of x.
struct alignas(16) Survey {
  u32 peak;
  float squares;           // for a norm
  float weighted_squares;  // with the norm's weights, for a y that is packed

  template <bool Normed, bool Weighted>
  KILN_INLINE Survey of_warp() const {
    return {lane_max(peak), Normed ? lane_sum(squares) : 0, Weighted ? lane_sum(weighted_squares) : 0};
  }

  template <bool Normed, bool Weighted>
  KILN_INLINE Survey of_block() const {
    Survey* of_warps = reinterpret_cast<Survey*>(dynamic_shared());
    const int lane = threadIdx.x % kWarpSize;
    const Survey own = of_warp<Normed, Weighted>();
    if (lane == 0) of_warps[threadIdx.x / kWarpSize] = own;
    __syncthreads();
    return (lane * kWarpSize < blockDim.x ? of_warps[lane] : Survey{}).of_warp<Normed, Weighted>();
  }
};

KILN_INLINE void apply_gate(Item& item, const Item& gates, const Glu& glu) {
  KILN_UNROLL
  for (int i = 0; i < 4; i++) {
    const float4 v = item.vec4s[i], g = gates.vec4s[i];
    item.vec4s[i] = {apply_glu(glu, v.x, g.x), apply_glu(glu, v.y, g.y), apply_glu(glu, v.z, g.z),
                     apply_glu(glu, v.w, g.w)};
  }
}

// Of those that share this block's row of x. The product never sees them.
KILN_INLINE void zero_skipped_slots(const Product& p, int first_slot) {
#pragma unroll 1
  for (int slot = first_slot; slot < first_slot + p.slots_per_x; slot++) {
    if (p.experts[slot] != p.kNoExpert) continue;
#pragma unroll 1
    for (int row = threadIdx.x; row < p.rows; row += blockDim.x) p.y[i64{slot} * p.y_stride + row] = 0;
  }
}

// The grid is (rows of x, segments). A thread keeps its first items in registers between finding the peak and
// converting, and reads any others twice. With a norm, a row is one segment. The kernel for a norm also takes a gate.
template <class Image, bool Normed>
KILN_INLINE void run_pack_activations(const Product& p, const Packed& packed) {
  constexpr int kPiece = Image::kPiece, kVec4s = kPiece / 4;
  allow_next_kernel();
  const float* row = p.x + i64{blockIdx.x} * p.x_stride;
  const int stride = blockDim.x / kVec4s, vec4 = threadIdx.x % kVec4s, own = threadIdx.x / kVec4s;
  const int begin = blockIdx.y * packed.segment_k_tiles, end = begin + packed.segment_k_tiles;
  const int last_round = begin + (packed.segment_k_tiles - 1) / (kPackItems * stride) * (kPackItems * stride);
  const InputGate& gate = p.x_gate;
  const float* factors = gate.values ? gate.values + i64{blockIdx.x} * gate.stride : p.norm.weight;
  Item items[kPackItems];
  // Gives the sum of the squares, for a norm.
  const auto load = [&](int first) {
    Item weights[kPackItems];
    KILN_UNROLL
    for (int i = 0; i < kPackItems; i++) {
      const int k_tile = min(first + i * stride + own, end - 1);
      items[i].load<kPiece>(p, row, k_tile, Image::vec4_at(vec4));
      if (Normed) weights[i].load<kPiece>(p, factors, k_tile, Image::vec4_at(vec4));
    }
    float squares = 0;
    KILN_UNROLL
    for (int i = 0; i < kPackItems && Normed; i++) {
      if (gate.values) {
        apply_gate(items[i], weights[i], gate.glu);
        continue;
      }
      const float of_item = items[i].weigh(weights[i]);
      if (first + i * stride + own < end) squares += of_item;
    }
    return squares;
  };
  if (Normed && blockIdx.x == 0) prefetch_norm(p, 0, p.columns, threadIdx.x, blockDim.x);
  wait_for_previous_kernel();

  const bool packs_y = kMayPackY<Image> && packed.y.image;
  Survey found{};
#pragma unroll 1
  for (int first = last_round; first >= begin; first -= kPackItems * stride) {
    found.squares += load(first);
    KILN_UNROLL
    for (int i = 0; i < kPackItems; i++) {
      found.peak = max(found.peak, items[i].peak());
      if (packs_y && first + i * stride + own < end) found.weighted_squares += items[i].squares();
    }
  }
  found = found.of_block<Normed, kMayPackY<Image>>();
  const Range<Image::kTop> range(Image::scaled_for(found.peak));
  const float factor = Normed && !gate.values ? norm_factor(p, found.squares) : 1;
  const float unit = packs_y ? unit_by_length(found.weighted_squares, factor) : range.unit * factor;
  const float inverse = packs_y ? __fdividef(factor, unit) : range.inverse;

  const int first_slot = blockIdx.x * p.slots_per_x;
  const auto position_of = [&](int slot) { return p.experts ? packed.position_of_slot[slot] : slot; };
#pragma unroll 1
  for (int first = begin; first < end; first += kPackItems * stride) {
    if (first > begin) load(first);
    KILN_UNROLL
    for (int i = 0; i < kPackItems; i++) {
      const int k_tile = first + i * stride + own;
      items[i].scale(inverse);
#pragma unroll 1
      for (int slot = first_slot; slot < first_slot + p.slots_per_x; slot++) {
        const int position = position_of(slot);
        Image::store(packed, position, k_tile, p.k_tiles, vec4, items[i], k_tile < end && position >= 0);
      }
    }
  }
  for (int slot = first_slot + threadIdx.x; slot < first_slot + p.slots_per_x; slot += blockDim.x) {
    if (p.is_skipped(slot)) continue;
    const float of_slot = p.has_matrix(slot) ? unit : as_float(0x7fffffff);
    packed.units[blockIdx.y * packed.positions + position_of(slot)] = of_slot;
    if (packs_y) packed.y.units[position_of(slot)] = unit_of_results(p, of_slot);
    if (p.experts) packed.slot_at_position[position_of(slot)] = slot;
  }
  if (p.skips && blockIdx.y == 0 && !packs_y) zero_skipped_slots(p, first_slot);
}

template <class Image, bool Normed>
__global__ void __launch_bounds__(kMostPackThreads, Normed ? 1 : 2)
    pack_activations(const Product p, const Packed packed) {
  run_pack_activations<Image, Normed>(p, packed);
}

}  // namespace kiln::gpu
