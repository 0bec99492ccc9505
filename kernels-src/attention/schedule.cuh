// Stream-K: the live key tiles of all items of a pass stand in one line, which is cut into equal shares, one a block.
#pragma once

#include "arch/warp.cuh"
#include "attention/rows.cuh"

namespace kiln::gpu::attention {

// In key tiles: what loading an item's queries and storing its results costs, and the least that is worth cutting off.
constexpr int kItemCost = 3, kLeastRange = 2, kLeastShare = 6;

KILN_INLINE Sight<u64>* sight_of(const PassArguments& a, u32 item) {
  const u32 head = a.first_head + item / a.row_tiles;
  const u32 survey = head / a.heads_per_survey - static_cast<u32>(a.first_head) / a.heads_per_survey;
  return a.sights + survey * a.row_tiles + item % a.row_tiles;
}

// The survey leaves the bits past the pass's last tile as they were.
KILN_INLINE u64 live_tiles(const PassArguments& a, const Sight<u64>* sight) {
  return __ldcg(&sight->live) & ~u64{0} >> (kMaxPassTiles - a.key_tiles);
}

// One block writes where each share starts.
KILN_INLINE void cut_shares(const PassArguments& a) {
  constexpr int kWarps = kPrepareThreads / kWarpSize;
  __shared__ int warp_costs[kWarps], warp_longest[kWarps];
  const int items = a.heads * a.row_tiles, each = ceil_div(items, kPrepareThreads), warp = threadIdx.x / kWarpSize;
  const int first = threadIdx.x * each, end = lesser(first + each, items);
  const auto tiles_of = [&](int item) { return __popcll(live_tiles(a, sight_of(a, item))); };

  int cost = 0, longest = 0;
#pragma unroll 4
  for (int item = first; item < end; item++) {
    const int own = kItemCost + tiles_of(item);
    cost += own, longest = greater(longest, own);
  }
  int through = cost;
  KILN_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const int before = __shfl_up_sync(kAllLanes, through, distance);
    if (lane_index() >= distance) through += before;
    longest = greater(longest, __shfl_xor_sync(kAllLanes, longest, distance));
  }
  if (lane_index() == kWarpSize - 1) warp_costs[warp] = through, warp_longest[warp] = longest;
  __syncthreads();
  int offset = through - cost, total = 0;
  KILN_UNROLL
  for (int i = 0; i < kWarps; i++) {
    offset += i < warp ? warp_costs[i] : 0, total += warp_costs[i];
    longest = greater(longest, warp_longest[i]);
  }

  const int length = greater(ceil_div(total, a.shares), kLeastShare);
  // A cut item is loaded twice and its sums travel, so a block for each is better unless that is far from even.
  const bool uncut = items <= a.shares && longest <= length + kItemCost + 1;
  for (int share = (uncut ? 0 : ceil_div(total, length)) + threadIdx.x; share <= a.shares; share += kPrepareThreads) {
    a.starts[share] = (uncut ? lesser(share, items) : items) * kMaxPassTiles;
  }
  if (uncut) return;
  int share = ceil_div(offset, length);
#pragma unroll 1
  for (int item = first; item < end && share * length < offset + cost; item++) {
    const int tiles = tiles_of(item), own = kItemCost + tiles;
#pragma unroll 1
    for (; share * length < offset + own; share++) {
      const int done = share * length - offset - kItemCost;
      const int skip = done < kLeastRange ? 0 : tiles - done < kLeastRange ? kMaxPassTiles : done;
      a.starts[share] = item * kMaxPassTiles + skip;
    }
    offset += own, cost -= own;
  }
}

// The part of an item that falls to one share.
struct Range {
  u32 item;
  int steps;
  Sight<u64> tiles;  // of the live ones, the lowest `steps` are this range's
  bool leads;        // it has the item's first tile, and so writes the results
  bool whole;

  KILN_INLINE int take_tile() {
    const int tile = __ffsll(tiles.live) - 1;
    tiles.live &= tiles.live - 1;
    return tile;
  }
  [[nodiscard]] KILN_INLINE bool mixed(int tile) const { return (tiles.mixed >> tile & 1) != 0; }
};

// A share waits only for later ones, and those go to the blocks that start first.
KILN_INLINE int own_share() { return gridDim.x - 1 - blockIdx.x; }

// For whole warps.
class Share {
 public:
  explicit KILN_INLINE Share(const PassArguments& a) : at_(a.starts[own_share()]), end_(a.starts[own_share() + 1]) {}

  [[nodiscard]] KILN_INLINE bool done() const { return warp_uniform(at_ >= end_) != 0; }

  KILN_INLINE Range next(const PassArguments& a) {
    const u32 item = at_ / kMaxPassTiles;
    const int skip = at_ % kMaxPassTiles;
    const Sight<u64>* sight = sight_of(a, item);
    Sight<u64> tiles{live_tiles(a, sight), sight->mixed};
    const bool cut = end_ / kMaxPassTiles == item;
    const int steps = (cut ? static_cast<int>(end_ % kMaxPassTiles) : __popcll(tiles.live)) - skip;
#pragma unroll 1
    for (int i = 0; i < skip; i++) tiles.live &= tiles.live - 1;
    at_ = (item + 1) * kMaxPassTiles;
    return {item, warp_uniform(steps), tiles, skip == 0, skip == 0 && !cut};
  }

 private:
  u32 at_, end_;
};

}  // namespace kiln::gpu::attention
