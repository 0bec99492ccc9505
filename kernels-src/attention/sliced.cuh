// Attention for heads of more than 256, whose sums are too many for one warp. The warps of the same 16 rows each take a
// slice of a tile's keys for the scores, pass their weights through shared memory, and each take a slice of the columns
// for the sums. Tiles come straight from the cache. A latent, whose first columns are the values, is read once.
#pragma once

#include "attention/sliced_tiles.cuh"
#include "attention/warp_products.cuh"
#include "kiln/pdl.cuh"

#if KILN_HAS_WGMMA
#include "arch/bulk_copy.cuh"
#include "arch/wgmma_shared.cuh"
#endif

namespace kiln::gpu::attention {

template <class C>
class SlicedBlock {
  using K = typename C::K;
  using V = typename C::V;
  using Cells = TileCells<C>;
  using Sums = Softmax<C::kSliceColumns>;
  using Scores = float[C::kSliceKeys / 8][4];
  static constexpr SlicedLayout kLayout = C::kLayout;
  static constexpr int kStagesAt = kLayout.stages_at(), kStageBytes = kLayout.stage_bytes(),
                       kWeightsAt = kLayout.weights_at();
  static constexpr int kExchangeAt = kLayout.exchange_at(), kUnitsAt = kLayout.units_at();
  static constexpr int kSightsAt = kLayout.sights_at(), kSpoiledAt = kLayout.spoiled_at();
  static constexpr int kRowWarps = C::kRows / kWarpRows, kRoundTiles = SlicedLayout::kRoundTiles;
  static_assert(kLayout.bytes() == KILN_SHARED_BYTES);

 public:
  // The items of the last rows come first, since under a causal mask they take the longest.
  KILN_INLINE explicit SlicedBlock(const SlicedArguments& a)
      : a_(a),
        o_(a.operands),
        splits_(blockIdx.x < a.whole_items ? 1 : a.splits),
        kv_(o_, item() / a.row_tiles),
        first_row_((a.row_tiles - 1 - item() % a.row_tiles) * C::kRows),
        warp_(warp_uniform(threadIdx.x / kWarpSize)) {}

  // A weight of zero does not stop a NaN on the tensor cores. If one turns up, all is done again with more care.
  KILN_INLINE void run() {
    kv_.count_keys(o_);
    const int first_key = splits_ > 1 ? (blockIdx.x - a_.whole_items) % splits_ * C::kKeys : 0;
    Cells now(o_, kv_, first_key < kv_.keys ? first_key : -1);
    begin_round(now);
    stage_wide_queries<C>(o_, kv_, first_row_, dynamic_shared(), units());
    __syncthreads();
#pragma unroll 1
    for (bool careful = false;; careful = true) {
      Sums sums(o_, kv_, first_row_ + own_top(), units() + own_top());
#pragma unroll 1
      for (int key = first_key; key < kv_.keys; key += kRoundTiles * splits_ * C::kKeys) {
        if (careful || key > first_key) {
          __syncthreads();
          begin_round(now = Cells(o_, kv_, key));
        }
        run_round(sums, now, careful);
      }
      float poison = 0;
      KILN_UNROLL
      for (int i = 0; i < C::kSliceColumns / 2; i++) poison = fmaf(sums.sums[i / 4][i % 4], 0, poison);
      if (__syncthreads_or(poison != 0) == 0 || careful) return finish(sums);
    }
  }

 private:
  [[nodiscard]] KILN_INLINE u32 item() const {
    return splits_ > 1 ? a_.whole_items + (blockIdx.x - a_.whole_items) / splits_ : blockIdx.x;
  }
  [[nodiscard]] KILN_INLINE bool latent() const { return C::kMayBeLatent && a_.latent; }
  [[nodiscard]] KILN_INLINE int slice() const { return warp_ / kRowWarps; }
  [[nodiscard]] KILN_INLINE int own_top() const { return warp_ % kRowWarps * kWarpRows; }
  static KILN_INLINE u8* stage(int index) { return dynamic_shared() + kStagesAt + index % C::kStages * kStageBytes; }
  static KILN_INLINE float* units() { return reinterpret_cast<float*>(dynamic_shared() + kUnitsAt); }

  KILN_INLINE void fetch_keys(const Cells& cells, u8* tile) const {
    cells.template fetch<K, C::kKeySize>(o_, kv_, o_.k, o_.key_size, tile);
  }
  KILN_INLINE void fetch_values(const Cells& cells) const {
    cells.template fetch<V, C::kValueSize>(o_, kv_, o_.v, o_.value_size, stage(1));
  }

  // The first tile is fetched before the mask is known.
  KILN_INLINE void begin_round(const Cells& first) const { fetch_keys(first, stage(0)); }

  template <int Pending>
  static KILN_INLINE void await_tile() {
    wait_for_copies<Pending>();
#if KILN_HAS_WGMMA
    fence_async_proxy();
#endif
    __syncthreads();
  }

  [[nodiscard]] KILN_INLINE Sight<u64> survey_round(int first_key) const {
    constexpr int kLanes = C::kThreads / kRoundTiles, kOwnKeys = C::kKeys / kLanes;
    u8* const sights = dynamic_shared() + kSightsAt;
    const int key = first_key + threadIdx.x / kLanes * splits_ * C::kKeys;
    const Sight<bool> own =
        survey<kOwnKeys / 8>(o_, kv_, first_row_, C::kRows, key, C::kKeys, key + threadIdx.x % kLanes * kOwnKeys, 0, 1);
    const int live = lane_max<kLanes>(int{own.live}), mixed = lane_max<kLanes>(int{own.mixed});
    if (threadIdx.x % kLanes == 0) sights[threadIdx.x / kLanes] = live | mixed << 1;
    __syncthreads();
    const auto bits = [&](int bit) {
      return u64{__ballot_sync(kAllLanes, sights[kWarpSize + lane_index()] & bit)} << 32U |
             __ballot_sync(kAllLanes, sights[lane_index()] & bit);
    };
    return {bits(1), bits(2)};
  }

  // With two stages, a latent's tiles take them in turn; otherwise keys have the first and values the second. Each
  // tile's cells are looked up one step before it is fetched.
  KILN_INLINE void run_round(Sums& sums, Cells now, bool careful) const {
    const int first_key = now.first_key;
    const Sight<u64> sight = survey_round(first_key);
    u64 later = sight.live & ~u64{1};
    const auto take = [&] {
      const int tile = __ffsll(later) - 1;
      later &= later - 1;
      return Cells(o_, kv_, tile >= 0 ? first_key + tile * splits_ * C::kKeys : -1);
    };
    Cells next = take();
    u64 left = sight.live | 1;
#pragma unroll 1
    for (int turn = 0; left != 0; left &= left - 1, turn ^= 1) {
      const bool mixed = (sight.mixed & left & -left) != 0;
      u8* const keys = stage(latent() ? turn : 0);
      u8* const values = latent() ? keys : stage(1);
      Scores scores;
      await_tile<0>();
      multiply_keys(scores, keys, [&] {
        if (C::kStages > 1) latent() ? fetch_keys(next, stage(turn ^ 1)) : fetch_values(now);
      });
      sums.template score<C::kRun>(o_, scores, now.first_key + slice() * C::kSliceKeys, mixed);
      float maxima[2];
      share_maxima(sums, scores, maxima);
      if (!latent()) C::kStages > 1 ? fetch_keys(next, keys) : fetch_values(now);
      now = next;
      next = take();
      weigh(sums, scores, maxima);

      // The last group of copies is that of the next keys.
      wait_for_copies<C::kStages - 1>();
      if (careful) Cells::clear_bad_values(values, dynamic_shared() + kSpoiledAt);
      await_tile<C::kStages - 1>();
      if (careful) spoil(sums, scores);
      multiply_values(sums, values);
      if (C::kStages == 1) __syncthreads(), fetch_keys(now, keys);
    }
  }

  // meanwhile() starts copies, which with wgmma costs no time.
  template <class Meanwhile>
  KILN_INLINE void multiply_keys(Scores& scores, const u8* keys, const Meanwhile& meanwhile) const {
    keys += slice() * C::kSliceKeys * kPanelRow;
#if KILN_HAS_WGMMA
    const u64 a = swizzled_operand(shared_address(dynamic_shared())), b = swizzled_operand(shared_address(keys));
    wgmma_fence();
    wgmma_from_shared<kIsBfloat<K>, false>(scores, a, b);
    KILN_UNROLL
    for (int unit = 2; unit < C::kKeySize / 8; unit += 2) {
      wgmma_from_shared<kIsBfloat<K>, true>(scores, a + tile_offset(C::kRows, 0, unit) / kUnit,
                                            b + tile_offset(C::kKeys, 0, unit) / kUnit);
    }
    wgmma_commit();
    meanwhile();
    wgmma_wait<0>();
    pin_all(scores);
#else
    meanwhile();
    constexpr int kTiles = C::kSliceKeys / 8;
    float halves[2][kTiles][4] = {};
    KILN_UNROLL
    for (int across = 0; across < C::kKeySize / 16; across += 2) {
      u32 a[2][4], b[4];
      KILN_UNROLL
      for (int i = 0; i < 2; i++)
        load_matrices(a[i], square_address<C::kRows>(dynamic_shared(), warp_ % kRowWarps, across + i));
      KILN_UNROLL
      for (int n = 0; n < kTiles; n++) {
        const int in_panel = tile_offset(C::kKeys, lane_index() % 8, across % 4 * 2 + lane_index() / 8);
        load_matrices(b, shared_address(keys) + in_panel + (across / 4 * C::kKeys + 8 * n) * kPanelRow);
        KILN_UNROLL
        for (int i = 0; i < 2; i++) multiply<K>(halves[i][n], a[i], b[2 * i], b[2 * i + 1]);
      }
    }
    KILN_UNROLL
    for (int i = 0; i < 4 * kTiles; i++) scores[i / 4][i % 4] = halves[0][i / 4][i % 4] + halves[1][i / 4][i % 4];
#endif
  }

  // Gives each of a lane's two rows what all slices have for it, combined.
  template <class Combine>
  KILN_INLINE void exchange(float (&values)[2], const Combine& combine) const {
    float* const own = reinterpret_cast<float*>(dynamic_shared() + kExchangeAt) + own_top() + Sums::own_row(0);
    if (lane_index() % 4 == 0) own[slice() * C::kRows] = values[0], own[slice() * C::kRows + 8] = values[1];
    __syncthreads();
    KILN_UNROLL
    for (int i = 0; i < 2 * C::kSlices; i++) {
      const float value = own[i / 2 * C::kRows + i % 2 * 8];
      values[i % 2] = i < 2 ? value : combine(values[i % 2], value);
    }
  }

  KILN_INLINE void share_maxima(const Sums& sums, const Scores& scores, float (&maxima)[2]) const {
    KILN_UNROLL
    for (int r = 0; r < 2; r++) {
      maxima[r] = sums.stats[r].maximum;
      KILN_UNROLL
      for (const auto& tile : scores) maxima[r] = fmaxf(maxima[r], fmaxf(tile[2 * r], tile[2 * r + 1]));
      maxima[r] = lane_max<4>(maxima[r]);
    }
    exchange(maxima, [](float a, float b) { return fmaxf(a, b); });
  }

  // Leaves the weights in shared memory, and shrinks the sums to match.
  KILN_INLINE void weigh(Sums& sums, Scores& scores, const float (&maxima)[2]) const {
    float decay[2];
    KILN_UNROLL
    for (int r = 0; r < 2; r++) {
      const float base = Scaling::base_of(maxima[r]);
      decay[r] = sums.scaling[r].decay(sums.stats[r].maximum, base);
      sums.stats[r] = {maxima[r], sums.stats[r].total * decay[r]};
      KILN_UNROLL
      for (int n = 0; n < C::kSliceKeys / 8; n++) {
        float* const pair = scores[n] + 2 * r;
        pair[0] = sums.scaling[r].weight(pair[0], base), pair[1] = sums.scaling[r].weight(pair[1], base);
        sums.stats[r].total += pair[0] + pair[1];
        u8* const unit = dynamic_shared() + kWeightsAt +
                         tile_offset(C::kRows, own_top() + Sums::own_row(r), slice() * C::kSliceKeys / 8 + n);
        reinterpret_cast<u32*>(unit)[lane_index() % 4] = pack_operands<V>(pair[0], pair[1]);
      }
    }
    sums.shrink(decay);
  }

  // A value that was not finite spoils just the rows that give it weight.
  KILN_INLINE void spoil(Sums& sums, const Scores& weights) const {
    const u8* spoiled = dynamic_shared() + kSpoiledAt + slice() * C::kSliceKeys + lane_index() % 4 * 2;
    KILN_UNROLL
    for (int i = 0; i < C::kSliceKeys / 2; i++) {
      if (spoiled[i / 4 * 8 + i % 2] != 0 && weights[i / 4][i % 4] != 0) sums.stats[i % 4 / 2].total = not_a_number();
    }
  }

  KILN_INLINE void multiply_values(Sums& sums, const u8* values) const {
    constexpr int kSteps = C::kKeys / 16;
    values += slice() * C::kSliceColumns / 64 * C::kKeys * kPanelRow;
    u32 a[kSteps][4];
    KILN_UNROLL
    for (int i = 0; i < kSteps; i++)
      load_matrices(a[i], square_address<C::kRows>(dynamic_shared() + kWeightsAt, warp_ % kRowWarps, i));
#if KILN_HAS_WGMMA
    const u64 b = transposed_operand(shared_address(values), C::kKeys * kPanelRow);
    pin_all(a);
    pin_all(sums.sums);
    wgmma_fence();
    KILN_UNROLL
    for (int i = 0; i < kSteps; i++) {
      wgmma_transposed<kIsBfloat<V>, 0>(sums.sums, a[i], b + tile_offset(C::kKeys, 16 * i, 0) / kUnit);
      if constexpr (C::kSliceColumns > 128)
        wgmma_transposed<kIsBfloat<V>, 16>(sums.sums, a[i], b + tile_offset(C::kKeys, 16 * i, 16) / kUnit);
    }
    wgmma_commit();
    wgmma_wait<0>();
    pin_all(sums.sums);
#else
    KILN_UNROLL
    for (int i = 0; i < kSteps * C::kSliceColumns / 16; i++) {
      const int down = i / (C::kSliceColumns / 16), across = i % (C::kSliceColumns / 16);
      u32 b[4];
      load_matrices_transposed(b, square_address<C::kKeys>(values, down, across));
      multiply<V>(sums.sums[2 * across], a[down], b[0], b[1]);
      multiply<V>(sums.sums[2 * across + 1], a[down], b[2], b[3]);
    }
#endif
  }

  KILN_INLINE void finish(Sums& sums) const {
    sums.gather_totals();
    float totals[2] = {sums.stats[0].total, sums.stats[1].total};
    exchange(totals, [](float a, float b) { return a + b; });
    const int column = slice() * C::kSliceColumns + lane_index() % 4 * 2;
    KILN_UNROLL
    for (int r = 0; r < 2; r++) {
      const int in_tile = own_top() + Sums::own_row(r);
      if (first_row_ + in_tile >= o_.rows) continue;
      const Row row(o_, kv_, first_row_ + in_tile);
      const Stats stats{sums.stats[r].maximum, totals[r]};
      const int partial = (blockIdx.x - a_.whole_items) * C::kRows + in_tile;
      float* to = a_.sums + partial * C::kValueSize;
      float factor = 1;
      if (splits_ == 1) {
        const Union all(stats, sink_of(o_, row, sums.scaling[r]), sums.scaling[r]);
        to = row.in(o_.y, kv_), factor = all.first * all.normaliser();
      } else if (column == 0) {
        reinterpret_cast<float4*>(a_.stats)[partial] = {stats.maximum, stats.total, units()[in_tile], 0};
      }
      KILN_UNROLL
      for (int n = 0; n < C::kSliceColumns / 8; n++) {
        if (column + 8 * n < o_.value_size)
          *reinterpret_cast<float2*>(to + column + 8 * n) = {sums.sums[n][2 * r] * factor,
                                                             sums.sums[n][2 * r + 1] * factor};
      }
    }
  }

  const SlicedArguments& a_;
  const Operands& o_;
  int splits_;
  KvHead kv_;
  int first_row_, warp_;
};

template <class C>
__global__ void __launch_bounds__(C::kThreads, 1) sliced(const SlicedArguments a) {
  SlicedBlock<C> block(a);
  wait_for_previous_kernel();
  allow_next_kernel();
  block.run();
}

}  // namespace kiln::gpu::attention
