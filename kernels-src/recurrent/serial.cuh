// A recurrence token by token, in f32, for any GPU. The rows of a state do not depend on each other, so a team of lanes
// keeps one in registers, eight columns a lane. The block stages what its rows share, some tokens at a time.
#pragma once

#include "recurrent/arguments.cuh"

namespace kiln::gpu::view {

// The grid is (tile of rows, unit, sequence). A unit is a head, or for mamba, all heads that share their q and k.
struct SerialLayout {
  static constexpr int kThreads = 256, kLaneColumns = 8, kLeastLanes = 4, kMostColumns = kLaneColumns * kWarpSize;
  static constexpr int kMostTokens = 16, kVectorFloats = 2048;  // that are staged
};

constexpr GeneralKernel kSerialDelta{"delta net", "recur<Update::delta>"};
constexpr GeneralKernel kSerialMamba{"selective scan", "recur<Update::mamba>"};
constexpr GeneralKernel kSerialLinear{"gated linear attention", "recur<Update::linear>"};
constexpr GeneralKernel kSerialWkv6{"RWKV 6", "recur<Update::wkv6>"};
constexpr GeneralKernel kSerialWkv7{"RWKV 7", "recur<Update::wkv7>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "tile/team.cuh"

namespace kiln::gpu::view {

struct StateRow {
  int head, channel;
  bool exists;
};

template <Update U>
KILN_INLINE StateRow locate_row(const RecurrenceArguments& a, int row_in_block) {
  const int size = a.v.sizes[0], rows = (U == Update::mamba ? a.group : 1) * size;
  const int wanted = blockIdx.x * blockDim.y + row_in_block, row = lesser(wanted, rows - 1);
  if (U != Update::mamba) return {static_cast<int>(blockIdx.y), row, wanted < rows};
  return {static_cast<int>(blockIdx.y) * a.group + row / size, row % size, wanted < rows};
}

// A state in a cache mostly stays in its place, and the L2 cache is coherent, so this may come before the wait.
template <Update U>
KILN_INLINE void prefetch_state(const RecurrenceArguments& a, StateRow own) {
#if KILN_PDL
  if (a.states.rows == nullptr || a.keys_outermost) return;
  const int columns = a.k.sizes[0], column = threadIdx.x * (kCacheLine / 4);
  if (column < columns)
    prefetch_line(a.states.snapshot(blockIdx.z, 0) + (own.head * a.v.sizes[0] + own.channel) * columns + column);
  if (U != Update::mamba || threadIdx.x > 0) return;
  prefetch_line(a.gate.row(own.head).data);
  if (a.rate_bias.data != nullptr) prefetch_line(a.rate_bias.row(own.head).data);
  if (a.skip.data != nullptr) prefetch_line(a.skip.row(own.head).data);
#endif
}

// Of two rows that a team holds.
KILN_INLINE float row_dot(const float (&a)[SerialLayout::kLaneColumns], const float (&b)[SerialLayout::kLaneColumns]) {
  float sum = 0;
  KILN_UNROLL
  for (int i = 0; i < SerialLayout::kLaneColumns; i++) sum += a[i] * b[i];
  KILN_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    if (distance < blockDim.x) sum += __shfl_xor_sync(kAllLanes, sum, distance);
  }
  return sum;
}

template <Update U>
class SerialBlock {
  using L = SerialLayout;
  static constexpr int kEach = L::kLaneColumns, kMostRows = L::kThreads / L::kLeastLanes;
  static constexpr bool kMamba = U == Update::mamba;
  enum Vector { kQuery, kKey, kDecay, kFirst, kSecond };
  static constexpr int kVectors = kMamba ? 2 : U == Update::wkv6 ? 4 : U == Update::wkv7 ? 5 : 3;

 public:
  struct Shared {
    alignas(16) float vectors[kVectors][L::kVectorFloats];
    float values[L::kMostTokens * kMostRows];  // each becomes its y
    float rates[U <= Update::mamba ? L::kMostTokens * kMostRows : 1];
  };

  KILN_INLINE SerialBlock(const RecurrenceArguments& a, Shared& shared)
      : a_(a),
        shared_(shared),
        columns_(kEach * blockDim.x),
        own_(locate_row<U>(a, threadIdx.y)),
        moved_(locate_row<U>(a, thread() % blockDim.y)) {}

  KILN_INLINE void run() {
    const int tokens = a_.v.sizes[2], batch = lesser(L::kMostTokens, L::kVectorFloats / columns_);
    load(state_, state_row(a_.states.first(blockIdx.z)));
    if (kMamba) load_gates();
    for (int first = 0; first < tokens; first += batch) {
      const int count = lesser(batch, tokens - first);
      stage(first, count);
      __syncthreads();
#pragma unroll 2
      for (int token = 0; token < count; token++) {
        step(token);
        if (const int back = tokens - 1 - first - token; back < a_.states.snapshots) leave(back);
      }
      __syncthreads();
      for (int i = thread(); i < count * blockDim.y && moved_.exists; i += L::kThreads)
        a_.y.at(moved_.channel, moved_.head, first + i / blockDim.y, blockIdx.z) = shared_.values[i];
    }
  }

 private:
  static KILN_INLINE int thread() { return threadIdx.y * blockDim.x + threadIdx.x; }
  static KILN_INLINE int column(int half) { return 4 * (half * blockDim.x + threadIdx.x); }

  [[nodiscard]] KILN_INLINE Row state_row(const float* state) const {
    const int rows = a_.v.sizes[0], columns = a_.k.sizes[0];
    state += own_.head * rows * columns + own_.channel * (a_.keys_outermost ? 1 : columns);
    return a_.states.row(state, own_.exists ? columns : 0, a_.keys_outermost ? rows : 1);
  }

  static KILN_INLINE void unpack(float (&values)[kEach], int half, float4 v) {
    values[4 * half] = v.x, values[4 * half + 1] = v.y, values[4 * half + 2] = v.z, values[4 * half + 3] = v.w;
  }

  static KILN_INLINE void load(float (&values)[kEach], const Row& row) {
    unpack(values, 0, load_four(row, column(0)));
    unpack(values, 1, load_four(row, column(1)));
  }

  KILN_INLINE void load_gates() {
    load(gates_, a_.gate.row(own_.head));
    if (a_.gate.sizes[0] == 1) gates_[0] = a_.gate.at(0, own_.head);
    skip_ = a_.skip.data != nullptr ? a_.skip.at(0, own_.head) : 0;
  }

  KILN_INLINE void leave(int back) const {
    const Row row = state_row(a_.states.snapshot(blockIdx.z, back));
    KILN_UNROLL
    for (int i = 0; i < kEach; i += 4)
      store_four(row, column(i / 4), {state_[i], state_[i + 1], state_[i + 2], state_[i + 3]});
  }

  // A thread stages the values that it later writes out as y, so no barrier is needed between the two.
  KILN_INLINE void stage(int first, int count) const {
    const int head = blockIdx.y, key_head = kMamba ? head : head % a_.key_heads, sequence = blockIdx.z;
#pragma unroll 1
    for (int i = thread(); i < count * greater<int>(blockDim.y, columns_ / 4); i += L::kThreads) {
      const bool has_value = i < count * blockDim.y, has_vectors = 4 * i < count * columns_;
      float value = 0, rate = 0;
      float4 vectors[kVectors] = {};
      if (has_vectors) {
        const int token = first + 4 * i / columns_, at = 4 * i % columns_;
        vectors[kQuery] = load_four(a_.q.row(key_head, token, sequence), at);
        vectors[kKey] = load_four(a_.k.row(key_head, token, sequence), at);
        if constexpr (kVectors > kDecay) {
          Row gate = a_.gate.row(head, token, sequence);
          gate.length = a_.k.sizes[0];  // one gate for all columns has a step of 0
          gate.wide = gate.wide && gate.step != 0;
          vectors[kDecay] = load_four(gate, at);
        }
        if constexpr (kVectors > kFirst) vectors[kFirst] = load_four(a_.first.row(head, token, sequence), at);
        if constexpr (kVectors > kSecond) vectors[kSecond] = load_four(a_.second.row(head, token, sequence), at);
      }
      if (has_value) {
        const int token = first + i / blockDim.y;
        value = a_.v.at(moved_.channel, moved_.head, token, sequence);
        if (U == Update::delta) rate = a_.rate.at(0, head, token, sequence);
        if (kMamba) rate = mamba_step(a_, moved_.head, token, sequence);
        shared_.values[i] = value;
        if (U <= Update::mamba) shared_.rates[i] = rate;
      }
      if (!has_vectors) continue;
      if constexpr (U == Update::delta) {
        float4& d = vectors[kDecay];
        d = {fast_exp(d.x), fast_exp(d.y), fast_exp(d.z), fast_exp(d.w)};
      }
      KILN_UNROLL
      for (int v = 0; v < kVectors; v++) reinterpret_cast<float4*>(shared_.vectors[v])[i] = vectors[v];
    }
  }

  KILN_INLINE void step(int token) {
    float vector[5][kEach];
    KILN_UNROLL
    for (int i = 0; i < 2 * kVectors; i++)
      unpack(vector[i / 2], i % 2,
             reinterpret_cast<const float4&>(shared_.vectors[i / 2][token * columns_ + column(i % 2)]));
    const int own = token * blockDim.y + threadIdx.y;
    const float value = shared_.values[own], rate = U <= Update::mamba ? shared_.rates[own] : 1;
    float y = 0, added = rate * value, removed = 0;
    if constexpr (kMamba) {
      const float of_all = fast_exp(rate * gates_[0]);
      KILN_UNROLL
      for (int i = 0; i < kEach; i++) vector[kDecay][i] = a_.gate.sizes[0] == 1 ? of_all : fast_exp(rate * gates_[i]);
    }
    if constexpr (U == Update::wkv7) removed = row_dot(state_, vector[kFirst]);
    if constexpr (U == Update::wkv6) {
      KILN_UNROLL
      for (int i = 0; i < kEach; i++) vector[kFirst][i] = fmaf(value * vector[kKey][i], vector[kFirst][i], state_[i]);
      y = row_dot(vector[kFirst], vector[kQuery]);
    }
    KILN_UNROLL
    for (int i = 0; i < kEach; i++) state_[i] *= vector[kDecay][i];
    if constexpr (U == Update::delta) added = rate * (value - row_dot(state_, vector[kKey]));
    KILN_UNROLL
    for (int i = 0; i < kEach; i++) {
      state_[i] += added * vector[kKey][i];
      if constexpr (U == Update::wkv7) state_[i] += removed * vector[kSecond][i];
    }
    if constexpr (U != Update::wkv6) y = row_dot(state_, vector[kQuery]);
    __syncwarp();
    if (threadIdx.x == 0) shared_.values[own] = kMamba ? fmaf(skip_, value, y * a_.scale) : y * a_.scale;
  }

  const RecurrenceArguments& a_;
  Shared& shared_;
  int columns_;  // padded
  StateRow own_;
  StateRow moved_;  // the row whose values this thread stages
  float state_[kEach], gates_[kEach], skip_;
};

template <Update U>
__global__ void __launch_bounds__(SerialLayout::kThreads, 2) recur(const RecurrenceArguments a) {
  __shared__ typename SerialBlock<U>::Shared shared;
  allow_next_kernel();
  SerialBlock<U> block(a, shared);
  prefetch_state<U>(a, locate_row<U>(a, threadIdx.y));
  wait_for_previous_kernel();
  block.run();
}

}  // namespace kiln::gpu::view
#endif
