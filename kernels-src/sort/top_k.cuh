// The columns of the greatest elements of each row. A block holds a part of a row in registers, and finds the least key
// that is wanted, a byte at a time. A long row takes several rounds, each on the entries that the last one has left.
#pragma once

#include "sort/keys.cuh"

namespace kiln::gpu::view {

struct TopKArguments {
  static constexpr int kHeld = 16;  // elements of a thread, at most

  Strided y, x;
  RowNumbering rows;
  const u64* from;  // [row][length]; null in the first round, which reads x
  u64* to;          // [row][left]; null in the last round, which writes y
  int length, left, part_length, k;
  Radix parts;
  int held;
};

constexpr GeneralKernel kTopK{"top k", "top_k<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "arch/warp.cuh"

namespace kiln::gpu::view {

// The wanted keys are those above the prefix in the bits of the mask, and the first `equal` of those that match it.
struct Threshold {
  u32 prefix, mask;
  int equal;
  bool exact;  // all that match are wanted
};

// Each warp holds a run of the part, and its lanes take the elements in turn.
class Selection {
  static constexpr int kHeld = TopKArguments::kHeld, kBins = 256;

 public:
  KILN_INLINE Selection(const TopKArguments& a, u32 row, int part) : a_(a), row_(row), part_(part) {
    const int start = part * a.part_length;
    first_ = start + warp() * a.held * kWarpSize + lane();
    end_ = lesser(start + a.part_length, a.length);
    wanted_ = lesser(a.k, end_ - start);
    held_ = lesser(a.held, (end_ - first_ + kWarpSize - 1) >> 5);
  }

  KILN_INLINE void load() {
    const Row x = row_at(a_.x, a_.rows.of(row_));
    const u8* from = a_.from != nullptr ? reinterpret_cast<const u8*>(entries()) + sizeof(u32) : x.data;
    const i64 step = a_.from != nullptr ? sizeof(u64) : x.step;
    from += first_ * step;
    KILN_UNROLL
    for (int i = 0; i < kHeld; i++, from += kWarpSize * step)
      keys_[i] = i < held_ ? *reinterpret_cast<const u32*>(from) : 0;
    if (a_.from != nullptr) return;
    KILN_UNROLL
    for (u32& key : keys_) key = key_of(as_float(key));
  }

  KILN_INLINE void emit_greatest() const {
    __shared__ u64 of_warps[kWarpSize];
    u32 key = keys_[0], place = 0;
    KILN_UNROLL
    for (int i = 1; i < kHeld; i++) {
      if (i < held_ && keys_[i] > key) key = keys_[i], place = i;
    }
    u64 best = lane_max(held_ > 0 ? entry_of(key, first_ + place * kWarpSize) : 0);
    if (blockDim.x > kWarpSize) {
      if (lane() == 0) of_warps[warp()] = best;
      __syncthreads();
      if (warp() == 0) best = lane_max(lane() < blockDim.x / kWarpSize ? of_warps[lane()] : 0);
    }
    if (threadIdx.x == 0) emit(0, best >> 32U, column_of(best));
  }

  [[nodiscard]] KILN_INLINE Threshold find_threshold() const {
    __shared__ alignas(16) int counts[kBins];
    __shared__ Threshold found;
    Threshold threshold{0, 0, wanted_, wanted_ == end_ - part_ * a_.part_length};
    for (int bin = threadIdx.x; bin < kBins; bin += blockDim.x) counts[bin] = 0;
    __syncthreads();
#pragma unroll 1
    for (int shift = 24; shift >= 0 && !threshold.exact; shift -= 8) {
      each_held([&](int i) {
        if (i < held_ && (keys_[i] & threshold.mask) == threshold.prefix)
          atomicAdd(&counts[~keys_[i] >> shift & 255], 1);
      });
      __syncthreads();
      if (warp() == 0) narrow(threshold, shift, counts, found);
      __syncthreads();
      threshold = found;
    }
    return threshold;
  }

  // In the order of their columns, so that the next round breaks ties as this one does.
  KILN_INLINE void emit_all(const Threshold& threshold) const {
    __shared__ u32 of_warps[kWarpSize];
    // Counts of the keys above the threshold are in the high half of a word, and of those that match it in the low.
    const auto kind = [&](int i) -> u32 {
      const u32 key = keys_[i] & threshold.mask;
      return i >= held_ || key < threshold.prefix ? 0 : key > threshold.prefix ? 1U << 16U : 1;
    };
    u32 before = 0;
    if (blockDim.x > kWarpSize) {
      each_held([&](int i) { before += kind(i); });
      before = lane_sum(before);
      if (lane() == 0) of_warps[warp()] = before;
      __syncthreads();
      before = lane_sum(lane() < warp() ? of_warps[lane()] : 0);
    }
    each_held([&](int i) {
      const u32 own = kind(i);
      if (!__any_sync(kAllLanes, own != 0)) return;
      const u32 above = __ballot_sync(kAllLanes, own > 1), equal = __ballot_sync(kAllLanes, own == 1);
      const auto count = [&](u32 lanes) { return (__popc(above & lanes) << 16U) + __popc(equal & lanes); };
      const u32 earlier = before + count((1U << lane()) - 1);
      const int earlier_equal = earlier & 0xffffU;
      if (own > 1 || (own == 1 && earlier_equal < threshold.equal))
        emit((earlier >> 16U) + lesser(earlier_equal, threshold.equal), keys_[i], first_ + i * kWarpSize);
      before += count(kAllLanes);
    });
  }

 private:
  static KILN_INLINE int lane() { return threadIdx.x % kWarpSize; }
  static KILN_INLINE int warp() { return threadIdx.x / kWarpSize; }
  [[nodiscard]] KILN_INLINE const u64* entries() const { return a_.from + u64{row_} * a_.length; }

  template <class Visit>
  KILN_INLINE void each_held(const Visit& visit) const {
    KILN_UNROLL
    for (int i = 0; i < kHeld; i++) {
      if (i >= a_.held) break;
      visit(i);
    }
  }

  // One warp finds the bin of the least key that is wanted, and clears the counts. The first bin has the greatest keys.
  static KILN_INLINE void narrow(const Threshold& old, int shift, int* counts, Threshold& found) {
    int4* const own = reinterpret_cast<int4*>(counts) + 2 * lane();
    const int bins[8] = {own[0].x, own[0].y, own[0].z, own[0].w, own[1].x, own[1].y, own[1].z, own[1].w};
    own[0] = own[1] = {};
    int total = 0;
    KILN_UNROLL
    for (const int count : bins) total += count;
    int left = old.equal - (lane_scan(total) - total);
    KILN_UNROLL
    for (int i = 0; i < 8; i++) {
      if (left > 0 && left <= bins[i])
        found = {old.prefix | (255U - 8 * lane() - i) << shift, old.mask | 255U << shift, left, left == bins[i]};
      left -= bins[i];
    }
  }

  KILN_INLINE void emit(int rank, u32 key, int place) const {
    const u32 column = a_.from != nullptr ? column_of(entries()[place]) : place;
    if (a_.to != nullptr) {
      a_.to[u64{row_} * a_.left + part_ * a_.k + rank] = entry_of(key, column);
    } else {
      const RowIndex at = a_.rows.of(row_);
      a_.y.at<u32>(rank, at.i1, at.i2, at.i3) = column;
    }
  }

  const TopKArguments& a_;
  u32 row_;
  int part_, first_, end_, wanted_;
  int held_;  // by this thread
  u32 keys_[kHeld];
};

template <int = 0>
__global__ void __launch_bounds__(kMaxTeam, 1) top_k(const TopKArguments a) {
  allow_next_kernel();
  Selection selection(a, a.parts.outer(blockIdx.x), a.parts.inner(blockIdx.x));
  wait_for_previous_kernel();
  selection.load();
  a.k == 1 ? selection.emit_greatest() : selection.emit_all(selection.find_threshold());
}

}  // namespace kiln::gpu::view
#endif
