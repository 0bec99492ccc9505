// The scores by which a sparse attention picks its keys: for each token and key, the weighted sum over the heads of
// relu(query . key), plus the mask.
#pragma once

#include "tile/strided.cuh"

namespace kiln::gpu::view {

// The grid is (tile of keys, share of the tokens, sequence).
struct IndexerArguments {
  static constexpr int kThreads = 128, kKeys = 128;
  static constexpr int kSize = 128;    // of a head, at most
  static constexpr int kColumns = 64;  // queries that are staged at a time
  static constexpr int kLeastHeadBits = 2, kMostTokens = kColumns >> kLeastHeadBits;
  static constexpr int kPitch = kSize + 8;
  static constexpr int kDirectKeys = 16, kDirectHeads = 8;  // of a warp of direct_indexer

  Strided y, q, k, weights, mask;
  int block_tokens;
  int head_bits;  // the heads, padded to a power of two from 4 to kColumns, are 1 << head_bits
};

struct IndexerShared {
  // First the keys, as f16. Then two stages of queries.
  alignas(16) u16 lines[IndexerArguments::kKeys][IndexerArguments::kPitch];
  float weights[2][IndexerArguments::kColumns];
  u16 masks[2][IndexerArguments::kMostTokens][IndexerArguments::kKeys];
};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "arch/warp.cuh"
#include "quant/run.cuh"

#if KILN_HAS_MMA_K8
#include "arch/matrix_load.cuh"
#include "arch/mma.cuh"
#endif

namespace kiln::gpu::view {

// Eight columns of a key. Past the last key or column, they are zeros.
template <class F>
KILN_INLINE Run<F> fetch_key(const IndexerArguments& a, int key, int column) {
  Run<F> run{};
  if (key >= a.k.sizes[2] || column >= a.k.sizes[0]) return run;
  const u8* row = a.k.row(0, key, blockIdx.z).data;
  if constexpr (kIsFloat<F>) {
    run.fetch_wide(row, column);
  } else {
    run.fetch(row, F::kBytes, column);
  }
  return run;
}

KILN_INLINE const u16* mask_at(const IndexerArguments& a, int key, int token) {
  return &a.mask.at<u16>(key, token, 0, blockIdx.z % a.mask.sizes[3]);
}

// In f32, for any GPU. A thread takes a key, and four heads at a time.
template <class F>
__global__ void __launch_bounds__(IndexerArguments::kThreads, 2) portable_indexer(const IndexerArguments a) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const int key = blockIdx.x * IndexerArguments::kKeys + threadIdx.x, heads = a.q.sizes[1];
  const int end = lesser<int>((blockIdx.y + 1) * a.block_tokens, a.q.sizes[2]);
  if (key >= a.y.sizes[0]) return;
  for (int token = blockIdx.y * a.block_tokens; token < end; token++) {
    float score = half_to_float(*mask_at(a, key, token));
    for (int first = 0; first < heads; first += 4) {
      float dots[4] = {};
#pragma unroll 1
      for (int column = 0; column < a.k.sizes[0]; column += kRunLength) {
        float k[kRunLength];
        fetch_key<F>(a, key, column).decode(column, k);
        KILN_UNROLL
        for (int i = 0; i < 8; i++) {
          const float4 q = a.q.at<float4>(column + i % 2 * 4, lesser(first + i / 2, heads - 1), token, blockIdx.z);
          dots[i / 2] += q.x * k[i % 2 * 4] + q.y * k[i % 2 * 4 + 1] + q.z * k[i % 2 * 4 + 2] + q.w * k[i % 2 * 4 + 3];
        }
      }
      KILN_UNROLL
      for (int i = 0; i < 4; i++) {
        if (first + i < heads) score += fmaxf(dots[i], 0) * a.weights.at(first + i, token, 0, blockIdx.z);
      }
    }
    a.y.at(key, token, 0, blockIdx.z) = score;
  }
}

#if KILN_HAS_MMA_K8
// Each warp keeps 32 keys in registers as operand A. The queries of all heads of a token are neighbouring columns of B.
template <class F>
class IndexerBlock {
  using A = IndexerArguments;
  static constexpr int kRowLanes = A::kSize / 8, kRowsAtOnce = A::kThreads / kRowLanes, kSteps = A::kSize / 16;
  static constexpr int kQueryRounds = A::kColumns / kRowsAtOnce;

 public:
  KILN_INLINE explicit IndexerBlock(const A& a)
      : a_(a),
        shared_(*reinterpret_cast<IndexerShared*>(dynamic_shared())),
        end_(lesser<int>((blockIdx.y + 1) * a.block_tokens, a.q.sizes[2])) {}

  KILN_INLINE void run() {
    int token = blockIdx.y * a_.block_tokens;
    fetch_queries(token);
    load_keys();
    for (int stage = 0; token < end_; stage ^= 1) {
      stage_queries(stage);
      __syncthreads();
      const int next = token + (A::kColumns >> a_.head_bits);
      fetch_queries(next);
      score(stage, token);
      token = next;
    }
  }

 private:
  static KILN_INLINE int lane() { return threadIdx.x % kWarpSize; }
  static KILN_INLINE int own_column() { return threadIdx.x % kRowLanes * 8; }
  static KILN_INLINE int own_line(int round) { return round * kRowsAtOnce + threadIdx.x / kRowLanes; }
  KILN_INLINE uint4& own_unit(int line) { return reinterpret_cast<uint4&>(shared_.lines[line][own_column()]); }
  [[nodiscard]] KILN_INLINE u32 square(int line, int step) const {
    return shared_address(&shared_.lines[line + lane() % 16][16 * step + lane() / 16 * 8]);
  }

  KILN_INLINE void load_keys() {
    constexpr int kBatch = 8;
#pragma unroll 1
    for (int round = 0; round < A::kKeys / kRowsAtOnce; round += kBatch) {
      Run<F> runs[kBatch];
      KILN_UNROLL
      for (int i = 0; i < kBatch; i++)
        runs[i] = fetch_key<F>(a_, blockIdx.x * A::kKeys + own_line(round + i), own_column());
      KILN_UNROLL
      for (int i = 0; i < kBatch; i++) {
        float v[kRunLength];
        runs[i].decode(own_column(), v);
        own_unit(own_line(round + i)) = {pack_halves(v[0], v[1]), pack_halves(v[2], v[3]), pack_halves(v[4], v[5]),
                                         pack_halves(v[6], v[7])};
      }
    }
    __syncthreads();
    KILN_UNROLL
    for (int i = 0; i < 2 * kSteps; i++)
      load_matrices(keys_[i % 2][i / 2], square(threadIdx.x - lane() + i % 2 * 16, i / 2));
    __syncthreads();
  }

  KILN_INLINE void fetch_queries(int first_token) {
    const auto head_of = [&](int line) { return line & ((1 << a_.head_bits) - 1); };
    const auto token_of = [&](int line) { return first_token + (line >> a_.head_bits); };
    const auto exists = [&](int line) { return head_of(line) < a_.q.sizes[1] && token_of(line) < end_; };
    KILN_UNROLL
    for (int round = 0; round < kQueryRounds; round++) {
      const int line = own_line(round);
      const float4* from = &a_.q.at<float4>(own_column(), head_of(line), token_of(line), blockIdx.z);
      const bool wanted = exists(line) && own_column() < a_.q.sizes[0];
      queries_[round][0] = wanted ? from[0] : float4{}, queries_[round][1] = wanted ? from[1] : float4{};
    }
    const int line = threadIdx.x % A::kColumns;
    weight_ = exists(line) ? a_.weights.at(head_of(line), token_of(line), 0, blockIdx.z) : 0;
    const u16* mask = mask_at(a_, lesser<int>(blockIdx.x * A::kKeys + threadIdx.x, a_.y.sizes[0] - 1), first_token);
    KILN_UNROLL
    for (int i = 0; i < A::kMostTokens; i++, mask += a_.mask.strides[1] / 2) {
      if (i >= lesser(A::kColumns >> a_.head_bits, end_ - first_token)) break;
      masks_[i] = *mask;
    }
  }

  KILN_INLINE void stage_queries(int stage) {
    KILN_UNROLL
    for (int round = 0; round < kQueryRounds; round++) {
      const float4 low = queries_[round][0], high = queries_[round][1];
      own_unit(stage * A::kColumns + own_line(round)) = {pack_halves(low.x, low.y), pack_halves(low.z, low.w),
                                                         pack_halves(high.x, high.y), pack_halves(high.z, high.w)};
    }
    if (threadIdx.x < A::kColumns) shared_.weights[stage][threadIdx.x] = weight_;
    KILN_UNROLL
    for (int i = 0; i < A::kMostTokens; i++) {
      if (i >= A::kColumns >> a_.head_bits) break;
      shared_.masks[stage][i][threadIdx.x] = masks_[i];
    }
  }

  KILN_INLINE void score(int stage, int first_token) {
    const int columns = lesser(A::kColumns, (end_ - first_token) << a_.head_bits);
    float sums[4] = {};  // of keys g, g + 8, g + 16 and g + 24
#pragma unroll 1
    for (int first = 0; first < columns; first += 16) {
      float dots[2][2][4] = {};
      KILN_UNROLL
      for (int step = 0; step < kSteps; step++) {
        u32 q[4];
        load_matrices(
            q,
            shared_address(
                &shared_.lines[stage * A::kColumns + first + lane() / 16 * 8 + lane() % 8][16 * step + (lane() & 8)]));
        KILN_UNROLL
        for (int i = 0; i < 4; i++) mma_f16(dots[i / 2][i % 2], keys_[i % 2][step], q[i / 2 * 2], q[i / 2 * 2 + 1]);
      }
      KILN_UNROLL
      for (int n = 0; n < 2; n++) {
        const int column = first + 8 * n + lane() % 4 * 2;
        const float2 w = reinterpret_cast<const float2&>(shared_.weights[stage][column]);
        KILN_UNROLL
        for (int i = 0; i < 4; i++)
          sums[i] += fmaxf(dots[n][i / 2][i % 2 * 2], 0) * w.x + fmaxf(dots[n][i / 2][i % 2 * 2 + 1], 0) * w.y;
        const int token = column >> a_.head_bits;
        if (((first + 8 * n + 8) & ((1 << a_.head_bits) - 1)) == 0)
          write(sums, first_token + token, shared_.masks[stage][token]);
      }
    }
  }

  // The lanes of a quad that have the same token add their sums up, and share the four keys.
  KILN_INLINE void write(float (&sums)[4], int token, const u16* masks) const {
    const bool odd = lane() % 2 != 0, whole_quad = a_.head_bits > A::kLeastHeadBits;
    KILN_UNROLL
    for (int i = 0; i < 2; i++) {
      float sum = sums[2 * i + 1], other = sums[2 * i];
      if (!odd) sum = sums[2 * i], other = sums[2 * i + 1];
      sum += __shfl_xor_sync(kAllLanes, other, 1);
      if (whole_quad) sum += __shfl_xor_sync(kAllLanes, sum, 2);
      const int own = threadIdx.x - lane() + 16 * i + 8 * odd + lane() / 4, key = blockIdx.x * A::kKeys + own;
      if (key < a_.y.sizes[0] && token < end_ && (!whole_quad || lane() % 4 < 2))
        a_.y.at(key, token, 0, blockIdx.z) = sum + half_to_float(masks[own]);
    }
    KILN_UNROLL
    for (float& sum : sums) sum = 0;
  }

  const A& a_;
  IndexerShared& shared_;
  int end_;
  u32 keys_[2][kSteps][4];
  float4 queries_[kQueryRounds][2];
  float weight_;
  u16 masks_[A::kMostTokens] = {};
};

template <class F>
__global__ void __launch_bounds__(IndexerArguments::kThreads, 2) mma_indexer(const IndexerArguments a) {
  allow_next_kernel();
  wait_for_previous_kernel();
  IndexerBlock<F>(a).run();
}

// For so few tokens and keys that only the latency counts. A block takes 16 keys for one token, and each warp eight
// heads at a time. A lane's eight neighbouring columns are its operands of two steps, since q and k may be in any
// common order.
template <class F>
__global__ void __launch_bounds__(IndexerArguments::kColumns / IndexerArguments::kDirectHeads * kWarpSize, 2)
    direct_indexer(const IndexerArguments a) {
  using A = IndexerArguments;
  constexpr int kRuns = A::kSize / (4 * kRunLength);
  __shared__ float of_warps[A::kColumns / A::kDirectHeads][A::kDirectKeys];
  allow_next_kernel();
  const int warp = threadIdx.x / kWarpSize, g = threadIdx.x % kWarpSize / 4, t = threadIdx.x % 4, token = blockIdx.y;
  const int first_key = blockIdx.x * A::kDirectKeys, head_step = blockDim.x / kWarpSize * A::kDirectHeads;
  const int key = lesser<int>(first_key + threadIdx.x % A::kDirectKeys, a.y.sizes[0] - 1), heads = a.q.sizes[1];
  const u16* const mask = mask_at(a, key, token);
  const auto column_of = [&](int run) { return (run * 4 + t) * kRunLength; };
  float4 q[2 * kRuns];
  float weights[2];
  const auto fetch_heads = [&](int first) {
    const float4* const query = &a.q.at<float4>(0, first + g, token, blockIdx.z);
    KILN_UNROLL
    for (int i = 0; i < 2 * kRuns; i++)
      q[i] = first + g < heads && column_of(i / 2) < a.q.sizes[0] ? query[column_of(i / 2) / 4 + i % 2] : float4{};
    KILN_UNROLL
    for (int i = 0; i < 2; i++)
      weights[i] = first + 2 * t + i < heads ? a.weights.at(first + 2 * t + i, token, 0, blockIdx.z) : 0;
  };
  wait_for_previous_kernel();

  Run<F> runs[2 * kRuns];
  KILN_UNROLL
  for (int i = 0; i < 2 * kRuns; i++) runs[i] = fetch_key<F>(a, first_key + i % 2 * 8 + g, column_of(i / 2));
  fetch_heads(warp * A::kDirectHeads);
  const u16 bias = *mask;
  u32 keys[2 * kRuns][4];
  KILN_UNROLL
  for (int i = 0; i < 2 * kRuns; i++) {
    float v[kRunLength];
    runs[i].decode(column_of(i / 2), v);
    KILN_UNROLL
    for (int pair = 0; pair < 4; pair++)
      keys[i / 2 * 2 + pair / 2][pair % 2 * 2 + i % 2] = pack_halves(v[2 * pair], v[2 * pair + 1]);
  }

  float sums[2] = {};
#pragma unroll 1
  for (int first = warp * A::kDirectHeads; first < heads;) {
    float dots[4] = {};
    KILN_UNROLL
    for (int i = 0; i < 2 * kRuns; i++)
      mma_f16(dots, keys[i], pack_halves(q[i].x, q[i].y), pack_halves(q[i].z, q[i].w));
    KILN_UNROLL
    for (int i = 0; i < 4; i++) sums[i / 2] += fmaxf(dots[i], 0) * weights[i % 2];
    if ((first += head_step) < heads) fetch_heads(first);
  }
  KILN_UNROLL
  for (int i = 0; i < 2; i++) {
    const float sum = lane_sum<4>(sums[i]);
    if (t == 0) of_warps[warp][8 * i + g] = sum;
  }
  __syncthreads();
  if (threadIdx.x >= A::kDirectKeys || first_key + threadIdx.x != key) return;
  float score = half_to_float(bias);
  for (int i = 0; i < blockDim.x / kWarpSize; i++) score += of_warps[i][threadIdx.x];
  a.y.at(key, token, 0, blockIdx.z) = score;
}
#endif

}  // namespace kiln::gpu::view
#endif
