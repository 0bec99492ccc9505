// How a block of the few-token kernel converts its share of x into shared memory.
#pragma once

#include "matmul/math.cuh"

namespace kiln::gpu {

// A converter is the lanes that hold one item. Each stays with one token, so that it can add up that token's squares.
template <class Math>
class Stager {
  using A = typename Math::Activations;
  static constexpr int kVec4s = A::kPiece / 4, kConverters = StreamGeometry::kWarps * kWarpSize / kVec4s;
  static constexpr int kInFlight = Math::kInHalves ? 2 : 1;  // the others need the registers for their sums
  static_assert(kConverters <= StreamLayout::kMostConverters && Math::kTokens <= StreamLayout::kMostTokens);

 public:
  KILN_INLINE Stager(const Product& p, const StreamLayout& layout, int first_slot, int warp)
      : p_(p), layout_(layout), x_(x_of_slot(p, first_slot)), warp_(warp) {}

  // Fills the image, which is [k-tile][token]. All of the block's threads call it, and it is there when they return.
  KILN_INLINE void stage(int first_k_tile, int k_tiles, bool first) const {
    if (!first) __syncthreads();
    const int turn = small_quotient(kConverters, layout_.tokens);
    convert(first_k_tile, k_tiles, turn);
    __syncthreads();
    if (!layout_.normed || warp_ >= layout_.tokens) return;
    float sum = 0;
#pragma unroll 1
    for (int i = lane_index(); i < turn; i += kWarpSize) sum += converters_squares()[i * layout_.tokens + warp_];
    sum = lane_sum(sum);
    if (lane_index() == 0) squares()[warp_] = first ? sum : squares()[warp_] + sum;
  }

  // With a norm, those of each token in this block's k-tiles. They are there after one more barrier.
  KILN_INLINE float* squares() const { return reinterpret_cast<float*>(dynamic_shared() + layout_.squares_at()); }

 private:
  KILN_INLINE float* converters_squares() const {
    return reinterpret_cast<float*>(dynamic_shared() + layout_.converters_squares_at());
  }

  // The converters take `turn` k-tiles at a time.
  KILN_INLINE void convert(int first_k_tile, int k_tiles, int turn) const {
    const int vec4 = threadIdx.x % kVec4s, converter = (warp_ * kWarpSize + threadIdx.x) / kVec4s;
    const int own = small_quotient(converter, layout_.tokens), token = converter - own * layout_.tokens;
    const float* row = x_ + i64{token} * p_.x_stride;
    const auto is_own = [&](int k_tile) { return own < turn && k_tile < k_tiles; };
    float squares = 0;
#pragma unroll 1
    for (int first = own; __any_sync(kAllLanes, is_own(first)); first += kInFlight * turn) {
      Item items[kInFlight] = {}, weights[kInFlight] = {};
      KILN_UNROLL
      for (int i = 0, k_tile = first; i < kInFlight; i++, k_tile += turn) {
        if (!is_own(k_tile)) continue;
        items[i].template load<A::kPiece>(p_, row, first_k_tile + k_tile, vec4);
        if (layout_.normed) weights[i].template load<A::kPiece>(p_, p_.norm.weight, first_k_tile + k_tile, vec4);
      }
      KILN_UNROLL
      for (int i = 0, k_tile = first; i < kInFlight; i++, k_tile += turn) {
        if (i > 0 && !__any_sync(kAllLanes, is_own(k_tile))) break;
        if (layout_.normed) squares += items[i].weigh(weights[i]);
        put({dynamic_shared() + layout_.x_at() + (k_tile * layout_.tokens + token) * A::kTokenBytes, is_own(k_tile), 0},
            vec4, items[i]);
      }
    }
    if (!layout_.normed) return;
    squares = lane_sum<kVec4s>(squares);
    if (vec4 == 0) converters_squares()[converter] = squares;
  }

  static KILN_INLINE void put(const Destination& to, int vec4, Item& item) {
    if constexpr (Math::kInHalves) {
      const Range<A::kTop> range(lane_max<kVec4s>(item.peak()));
      item.scale(range.inverse);
      if (to.valid && vec4 == 0) A::template at<float>(to.bytes, 0, A::kScalesAt) = range.unit;
    }
    A::put(to, vec4, item);
  }

  const Product& p_;
  const StreamLayout& layout_;
  const float* x_;
  int warp_;
};

}  // namespace kiln::gpu
