// All that lies between the products of a delta net's layer, for a few tokens: the convolution, the norms of q and k,
// the gates, the recurrence and the gated norm. A block takes a head of a sequence, and holds its state in registers.
#pragma once

#include "recurrent/short_convolution.cuh"

namespace kiln::gpu::view {

// q and k are multiplied by min(factor / sqrt(their sum of squares + epsilon), limit).
struct LengthNorm {
  float factor, epsilon, limit;
};

// The grid is (head, sequence).
struct DeltaLayerArguments {
  static constexpr int kSize = 128, kThreads = 4 * kSize, kMostTokens = ShortConvolutionArguments::kHeldTokens;

  ShortConvolutionArguments convolution;   // its channels are those of q, k and v
  Strided y, z, norm_weight;               // [channel, head, token, sequence]
  Strided alpha, alpha_bias, decay, beta;  // [head, token, sequence]
  StateArguments states;
  u32* readers;  // [sequence][key head]: counts the blocks that have read the history of its q and k
  int key_heads, group;
  LengthNorm length_norm;
  float scale, epsilon;
};

constexpr GeneralKernel kDeltaLayer{"layer of a delta net", "delta_layer<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "arch/memory.cuh"
#include "arch/warp.cuh"
#include "map/chain.cuh"

namespace kiln::gpu::view {

struct DeltaLayerShared {
  using A = DeltaLayerArguments;
  alignas(16) float q[A::kMostTokens][A::kSize], k[A::kMostTokens][A::kSize], v[A::kMostTokens][A::kSize];
  alignas(16) float gains[A::kMostTokens][A::kSize];  // of the last norm, with its gate
  float decays[A::kMostTokens], rates[A::kMostTokens];
};

// Eight lanes share two rows of the state.
class DeltaRows {
  static constexpr int kSize = DeltaLayerArguments::kSize, kLanes = 8, kVec4s = kSize / 4 / kLanes;

 public:
  static KILN_INLINE int offset(int row, int i) {
    return (blockIdx.x * kSize + first_row() + row) * kSize + 4 * (i * kLanes + threadIdx.x % kLanes);
  }

  KILN_INLINE explicit DeltaRows(const float* state) {
    KILN_UNROLL
    for (int i = 0; i < 2 * kVec4s; i++)
      m_[i % 2][i / 2] = reinterpret_cast<const float4&>(state[offset(i % 2, i / 2)]);
  }

  KILN_INLINE void store(float* state) const {
    KILN_UNROLL
    for (int i = 0; i < 2 * kVec4s; i++) reinterpret_cast<float4&>(state[offset(i % 2, i / 2)]) = m_[i % 2][i / 2];
  }

  // All sums come from the old state and the raw q and k, so that the lanes exchange them at once. y takes v's place.
  KILN_INLINE void step(const DeltaLayerArguments& a, DeltaLayerShared& shared, int token) {
    float4 k[kVec4s];
    float qq = 0, kk = 0, qk = 0, mq[2] = {}, mk[2] = {};
    KILN_UNROLL
    for (int i = 0; i < kVec4s; i++) {
      const int at = i * kLanes + threadIdx.x % kLanes;
      const float4 q = reinterpret_cast<const float4*>(shared.q[token])[at];
      k[i] = reinterpret_cast<const float4*>(shared.k[token])[at];
      add_dot(qq, q, q), add_dot(kk, k[i], k[i]), add_dot(qk, q, k[i]);
      KILN_UNROLL
      for (int r = 0; r < 2; r++) add_dot(mq[r], m_[r][i], q), add_dot(mk[r], m_[r][i], k[i]);
    }
    const auto factor_of = [&](float squares) {
      const LengthNorm& norm = a.length_norm;
      return lesser(norm.factor * rsqrtf(lane_sum<kLanes>(squares) + norm.epsilon), norm.limit);
    };
    const float of_q = factor_of(qq) * a.scale, of_k = factor_of(kk), decay = shared.decays[token];
    float* const values = shared.v[token] + first_row();
    const float v[2] = {values[0], values[1]};
    qk = lane_sum<kLanes>(qk);
    __syncwarp();
    KILN_UNROLL
    for (int r = 0; r < 2; r++) {
      const float added = shared.rates[token] * (v[r] - decay * of_k * lane_sum<kLanes>(mk[r])) * of_k;
      const float y = (decay * lane_sum<kLanes>(mq[r]) + added * qk) * of_q;
      if (threadIdx.x % kLanes == 0) values[r] = y;
      KILN_UNROLL
      for (int i = 0; i < kVec4s; i++) {
        float4& m = m_[r][i];
        m = {m.x * decay + added * k[i].x, m.y * decay + added * k[i].y, m.z * decay + added * k[i].z,
             m.w * decay + added * k[i].w};
      }
    }
  }

 private:
  static KILN_INLINE int first_row() { return threadIdx.x / kLanes * 2; }
  static KILN_INLINE void add_dot(float& sum, float4 a, float4 b) {
    sum = sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
  }

  float4 m_[2][kVec4s];
};

KILN_INLINE void stage_gates(const DeltaLayerArguments& a, DeltaLayerShared& shared, int own) {
  const int head = blockIdx.x, sequence = blockIdx.y, tokens = a.y.sizes[2], token = lesser(own, tokens - 1);
  const float alpha = a.alpha.at(head, token, sequence), bias = a.alpha_bias.at(head), decay = a.decay.at(head);
  const float beta = a.beta.at(head, token, sequence), weight = a.norm_weight.at(own);
  float z[DeltaLayerArguments::kMostTokens];
  KILN_UNROLL
  for (int t = 0; t < DeltaLayerArguments::kMostTokens; t++) z[t] = t < tokens ? a.z.at(own, head, t, sequence) : 0;
  KILN_UNROLL
  for (int t = 0; t < DeltaLayerArguments::kMostTokens; t++) {
    if (t < tokens) shared.gains[t][own] = gated(z[t], z[t]) * weight;
  }
  if (own >= tokens) return;
  shared.decays[own] = fast_exp(apply<Function::softplus>(alpha + bias, 0, {}) * decay);
  shared.rates[own] = gated(1, beta);
}

// A warp takes a token.
KILN_INLINE void write_normed(const DeltaLayerArguments& a, const DeltaLayerShared& shared, int token) {
  const int lane = threadIdx.x % kWarpSize;
  const float4 y = reinterpret_cast<const float4*>(shared.v[token])[lane];
  const float4 gain = reinterpret_cast<const float4*>(shared.gains[token])[lane];
  const float squares = lane_sum(y.x * y.x + y.y * y.y + y.z * y.z + y.w * y.w);
  const float f = rsqrtf(squares / DeltaLayerArguments::kSize + a.epsilon);
  store_four(a.y.row(blockIdx.x, token, blockIdx.y), 4 * lane,
             {y.x * f * gain.x, y.y * f * gain.y, y.z * f * gain.z, y.w * f * gain.w});
}

template <int = 0>
__global__ void __launch_bounds__(DeltaLayerArguments::kThreads, 1) delta_layer(const DeltaLayerArguments a) {
  constexpr int kSize = DeltaLayerArguments::kSize;
  __shared__ DeltaLayerShared shared;
  allow_next_kernel();
  const int head = blockIdx.x, key_head = head % a.key_heads, sequence = blockIdx.y, tokens = a.y.sizes[2];
  // The first three quarters of the block have a channel each, of q, k and v.
  const int role = threadIdx.x / kSize, own = threadIdx.x % kSize;
  const int channel = (role < 2 ? role * a.key_heads + key_head : 2 * a.key_heads + head) * kSize + own;
#if KILN_PDL
  // A state mostly stays in its place, and the L2 cache is coherent.
  prefetch_line(a.states.snapshot(sequence, 0) + head * kSize * kSize + threadIdx.x * (kCacheLine / 4));
  prefetch_channel(a.convolution, channel, sequence);
  if (role == 3)
    prefetch_line(own == 0 ? &a.alpha_bias.at(head) : own == 1 ? &a.decay.at(head) : &a.norm_weight.at(own));
#endif
  wait_for_previous_kernel();

  const float* first_state = a.states.first(sequence);
  const HeldChannel held(a.convolution, channel, 0, sequence);
  DeltaRows rows(first_state);
  if (role == 3) stage_gates(a, shared, own);
  KILN_UNROLL
  for (int t = 0; t < DeltaLayerArguments::kMostTokens; t++) {
    if (role < 3 && t < tokens) (role == 0 ? shared.q : role == 1 ? shared.k : shared.v)[t][own] = held.result(t);
  }
  __syncthreads();

  // The last block to have read a history replaces it.
  u32 earlier = 0;
  if (threadIdx.x == 0) earlier = atomicInc(a.readers + sequence * a.key_heads + key_head, a.group - 1);
#pragma unroll 1
  for (int token = 0; token < tokens; token++) {
    rows.step(a, shared, token);
    if (tokens - 1 - token < a.states.snapshots) rows.store(a.states.snapshot(sequence, tokens - 1 - token));
  }
  const bool is_last = __syncthreads_or(threadIdx.x == 0 && earlier == a.group - 1) != 0;
  if (const int token = (blockDim.x - 1 - threadIdx.x) / kWarpSize; token < tokens) write_normed(a, shared, token);
  if (role == 2 || (role < 2 && is_last)) held.leave_history();
}

}  // namespace kiln::gpu::view
#endif
