// How a block of the direct kernel gets its queries into shared memory, and a new token into the cache.
#pragma once

#include "attention/queries.cuh"

namespace kiln::gpu::attention {

// What the end of the kernel needs to know of a row.
struct alignas(kUnit) RowTarget {
  float* y;
  float sink;
};

// A thread's eight columns of one head: of a query, or after the block's queries, of a new key and then a new value.
// Where they turn, the second four are the partners of the first. Threads without a head repeat the last.
template <class C>
class StagedHead {
  static constexpr DirectLayout kLayout = C::kLayout;
  static constexpr bool kRoped = kLayout.form == Form::roped;
  static constexpr int kLanes = C::kKeySize / 8, kRows = DirectLayout::kRows;
  static constexpr int kQueriesAt = kLayout.queries_at(), kQueryPitch = kLayout.query_pitch();
  static constexpr int kUnitsAt = kLayout.units_at(), kNewKeyAt = kLayout.new_key_at(),
                       kNewRowAt = kLayout.new_row_at(), kTargetsAt = kLayout.targets_at();

 public:
  static constexpr int kAtOnce = C::kThreads / kLanes, kHeads = kRows + (kRoped ? 2 : 0);

  // It takes head `first + thread / kLanes`. Nothing is read yet.
  KILN_INLINE StagedHead(const Operands& o, const NewToken& token, const KvHead& kv, int first)
      : o_(o), token_(token), head_(lesser<int>(first + threadIdx.x / kLanes, kHeads - 1)), kv_head_(kv.index) {
    const int lane = threadIdx.x % kLanes;
    const Row row(o, kv, head_);
    turns_ = kRoped && head_ <= kRows && 8 * lane < token.dimensions;
    columns_[0] = turns_ ? 4 * lane : 8 * lane;
    columns_[1] = columns_[0] + (turns_ ? token.dimensions / 2 : 4);
    x_ = opaque(kRoped ? reinterpret_cast<const float*>(part().x + kv.sequence * part().x_sequence +
                                                        (head_ < kRows ? row.head : kv.index) * part().x_head)
                       : row.in(o.q, kv));
    query_head_ = row.head;
    if (lane == 0 && head_ < kRows) target(head_).y = row.in(o.y, kv);
  }

  // Whole warps have work, or none.
  static KILN_INLINE bool is_needed(int first) { return first + threadIdx.x / kWarpSize * kWarpSize / kLanes < kHeads; }

  KILN_INLINE void load() {
    KILN_UNROLL
    for (int i = 0; i < 2; i++) {
      if (kLayout.form != Form::any || columns_[i] < o_.key_size) values_[0][i] = vec4(x_, columns_[i]);
      if (kRoped && part().norm_weight != nullptr) weights_[i] = vec4(part().norm_weight, columns_[i]);
      if (turns_) by_[i] = vec4(token_.turns, blockIdx.z * token_.dimensions + 2 * columns_[0] + 4 * i);
    }
    if (kRoped && head_ >= kRows) cell_ = part().cell[blockIdx.z];
    if (o_.sinks != nullptr) sink_ = o_.sinks[query_head_];
  }

  KILN_INLINE void stage() {
    if constexpr (kRoped) norm_and_turn();
    Unit query[1];
    const float unit = convert_query<typename C::K, kLanes>(o_, values_, query);
    if (kRoped && head_ >= kRows) return head_ == kRows ? store<typename C::K>(o_.k) : store<typename C::V>(o_.v);
    KILN_UNROLL
    for (int i = 0; i < 4; i++) {
      const int column = columns_[i / 2], word = column / 8 * 4 + column / 4 % 2 + i % 2 * 2;
      reinterpret_cast<u32*>(dynamic_shared() + kQueriesAt + head_ * kQueryPitch)[word] = query[0].pairs[i];
    }
    if (columns_[0] == 0)
      reinterpret_cast<float*>(dynamic_shared() + kUnitsAt)[head_] = unit, target(head_).sink = sink_;
  }

  static KILN_INLINE RowTarget& target(int row) {
    return reinterpret_cast<RowTarget*>(dynamic_shared() + kTargetsAt)[row];
  }

  // Once the block has met after stage(): the new key, and its row in the cache or null.
  static KILN_INLINE u8* new_key() { return dynamic_shared() + kNewKeyAt; }
  static KILN_INLINE u8*& new_row() { return *reinterpret_cast<u8**>(dynamic_shared() + kNewRowAt); }

 private:
  static KILN_INLINE float4 vec4(const float* row, int column) {
    u32 words[4];
    load_once(words, row + column);
    return {as_float(words[0]), as_float(words[1]), as_float(words[2]), as_float(words[3])};
  }
  KILN_INLINE const NewToken::Part& part() const { return token_.parts[greater(head_ - kRows + 1, 0)]; }

  KILN_INLINE void put(u8* row, const Unit& unit) const {
    KILN_UNROLL
    for (int i = 0; i < 2; i++)
      *reinterpret_cast<uint2*>(row + 2 * columns_[i]) = make_uint2(unit.pairs[2 * i], unit.pairs[2 * i + 1]);
  }

  KILN_INLINE void norm_and_turn() {
    float4 &a = values_[0][0], &b = values_[0][1];
    const float squares = lane_sum<kLanes>((a.x * a.x + a.y * a.y) + (a.z * a.z + a.w * a.w) +
                                           ((b.x * b.x + b.y * b.y) + (b.z * b.z + b.w * b.w)));
    const float factor = part().normed ? rsqrtf(squares * (1.F / C::kKeySize) + token_.epsilon) : 1;
    const auto turn = [&](float& first, float& second, float first_weight, float second_weight, float cosine,
                          float sine) {
      const float x = first * first_weight, y = second * second_weight;
      first = (turns_ ? x * cosine - y * sine : x) * factor;
      second = (turns_ ? x * sine + y * cosine : y) * factor;
    };
    turn(a.x, b.x, weights_[0].x, weights_[1].x, by_[0].x, by_[0].y);
    turn(a.y, b.y, weights_[0].y, weights_[1].y, by_[0].z, by_[0].w);
    turn(a.z, b.z, weights_[0].z, weights_[1].z, by_[1].x, by_[1].y);
    turn(a.w, b.w, weights_[0].w, weights_[1].w, by_[1].z, by_[1].w);
  }

  // Each split's block stores the same bytes, so none has to wait for another.
  template <class F>
  KILN_INLINE void store(const View& cache) const {
    const float4 &a = values_[0][0], &b = values_[0][1];
    const Unit unit{{pack_operands<F>(a.x, a.y), pack_operands<F>(a.z, a.w), pack_operands<F>(b.x, b.y),
                     pack_operands<F>(b.z, b.w)}};
    u8* const row =
        u64(cell_) < part().cell_count ? part().cache + cell_ * cache.token + kv_head_ * cache.head : nullptr;
    if (row != nullptr) put(row, unit);
    if (head_ > kRows) return;
    put(new_key(), unit);
    if (columns_[0] == 0) new_row() = row;
  }

  const Operands& o_;
  const NewToken& token_;
  int head_, kv_head_, query_head_, columns_[2];
  bool turns_;
  const float* x_;
  float4 values_[1][2] = {}, weights_[2] = {{1, 1, 1, 1}, {1, 1, 1, 1}}, by_[2] = {};
  i64 cell_ = 0;
  float sink_ = 0;
};

}  // namespace kiln::gpu::attention
