// The causal convolution of each channel over a few tokens, which comes before a recurrence.
#pragma once

#include "recurrent/states.cuh"

namespace kiln::gpu::view {

// The grid is (tile of tokens * tiles of channels + tile of channels, sequence), and a thread takes a channel.
struct ShortConvolutionArguments {
  static constexpr int kThreads = 128;
  static constexpr int kHeldWidth = 4, kHeldTokens = 8;        // of the kernel that works in registers
  static constexpr int kStagedWidth = 16, kStagedTokens = 32;  // of the one that works in shared memory

  Strided y, x;  // [channel, token, sequence]
  Strided weights, bias;
  StateArguments history;  // [channel][width - 1]. Without it, x starts with that many more tokens
  Radix channel_tiles;
  bool silu;
};

constexpr GeneralKernel kHeldConvolution{"short convolution", "held_convolution<>"};
constexpr GeneralKernel kStagedConvolution{"short convolution of any view", "staged_convolution<>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "arch/memory.cuh"
#include "tile/math.cuh"

namespace kiln::gpu::view {

// Some tokens of one channel, and those that come before them. A narrow convolution has zeros for its earliest taps.
class HeldChannel {
  using A = ShortConvolutionArguments;
  static constexpr int kPast = A::kHeldWidth - 1;

 public:
  KILN_INLINE HeldChannel(const A& a, int channel, int first_token, int sequence)
      : a_(a), channel_(channel), sequence_(sequence), past_(a.weights.sizes[0] - 1) {
    const bool has_history = a.history.table != nullptr;
    const int start = first_token - kPast + (has_history ? 0 : past_);
    KILN_UNROLL
    for (int i = 0; i < kPast + A::kHeldTokens; i++) {
      const bool exists = i >= kPast - past_ && static_cast<u32>(start + i) < a.x.sizes[1];
      window_[i] = exists ? a.x.at(channel, start + i, sequence) : 0;
    }
    KILN_UNROLL
    for (int i = 0; i <= kPast; i++) weights_[i] = i >= kPast - past_ ? a.weights.at(i - kPast + past_, channel) : 0;
    bias_ = a.bias.data != nullptr ? a.bias.at(channel) : 0;
    if (!has_history || first_token > 0) return;
    const float* history = a.history.first(sequence) + (channel + 1) * past_ - kPast;
    KILN_UNROLL
    for (int i = 0; i < kPast; i++) {
      if (i >= kPast - past_) window_[i] = history[i];
    }
  }

  [[nodiscard]] KILN_INLINE float result(int token) const {
    float sum = 0;
    KILN_UNROLL
    for (int i = 0; i <= kPast; i++) sum += window_[token + i] * weights_[i];
    sum += bias_;
    return a_.silu ? gated(sum, sum) : sum;
  }

  // For the thread that has the first tokens, since only that one reads the old history.
  KILN_INLINE void leave_history() const {
    const int tokens = a_.y.sizes[1];
#pragma unroll 1
    for (int back = 0; back < lesser(a_.history.snapshots, tokens); back++) {
      float values[kPast];
      KILN_UNROLL
      for (int i = 0; i < kPast; i++) {
        const int place = tokens - back + i;  // in the window, if that were long enough
        values[i] = place > kPast ? a_.x.at(channel_, place - kPast, sequence_)
                    : place == 1  ? window_[1]
                    : place == 2  ? window_[2]
                                  : window_[3];
      }
      float* to = a_.history.snapshot(sequence_, back) + (channel_ + 1) * past_ - kPast;
      KILN_UNROLL
      for (int i = 0; i < kPast; i++) {
        if (i >= kPast - past_) to[i] = values[i];
      }
    }
  }

 private:
  const A& a_;
  int channel_, sequence_, past_;
  float window_[kPast + A::kHeldTokens], weights_[kPast + 1], bias_;
};

// A history mostly stays in its place, and the L2 cache is coherent, so this may come before the wait.
KILN_INLINE void prefetch_channel(const ShortConvolutionArguments& a, int channel, int sequence) {
  prefetch_line(&a.weights.at(0, channel));
  if (a.bias.data != nullptr) prefetch_line(&a.bias.at(channel));
  if (a.history.table != nullptr) prefetch_line(a.history.snapshot(sequence, 0) + channel * (a.weights.sizes[0] - 1));
}

template <int = 0>
__global__ void __launch_bounds__(ShortConvolutionArguments::kThreads)
    held_convolution(const ShortConvolutionArguments a) {
  constexpr int kTokens = ShortConvolutionArguments::kHeldTokens;
  allow_next_kernel();
  const int channel = a.channel_tiles.inner(blockIdx.x) * blockDim.x + threadIdx.x;
  const int first = a.channel_tiles.outer(blockIdx.x) * kTokens;
#if KILN_PDL
  if (first == 0 && channel < a.y.sizes[0]) prefetch_channel(a, channel, blockIdx.y);
#endif
  wait_for_previous_kernel();
  if (channel >= a.y.sizes[0]) return;
  const HeldChannel own(a, channel, first, blockIdx.y);
  KILN_UNROLL
  for (int i = 0; i < kTokens; i++) {
    if (first + i < a.y.sizes[1]) a.y.at(channel, first + i, blockIdx.y) = own.result(i);
  }
  if (first == 0) own.leave_history();
}

// Without a history. It reads x along the tokens, which is how ggml lays it out.
template <int = 0>
__global__ void __launch_bounds__(ShortConvolutionArguments::kThreads)
    staged_convolution(const ShortConvolutionArguments a) {
  using A = ShortConvolutionArguments;
  constexpr int kTokens = A::kStagedTokens;
  __shared__ float tile[A::kThreads][kTokens + A::kStagedWidth - 1];
  allow_next_kernel();
  const int first_channel = a.channel_tiles.inner(blockIdx.x) * A::kThreads, channel = first_channel + threadIdx.x;
  const int first = a.channel_tiles.outer(blockIdx.x) * kTokens, width = a.weights.sizes[0];
  const int lane = threadIdx.x % kWarpSize, top = threadIdx.x - lane, last_channel = a.y.sizes[0] - 1;
  wait_for_previous_kernel();

  // A warp stages its own channels: first a lane for each token, and then each lane the rest of its own channel.
  float values[kTokens];
  const int token = lesser(first + lane, a.x.sizes[1] - 1), own = lesser(channel, last_channel);
  KILN_UNROLL
  for (int i = 0; i < kWarpSize; i++)
    values[i] = a.x.at(lesser(first_channel + top + i, last_channel), token, blockIdx.y);
#pragma unroll 3
  for (int i = kTokens; i < kTokens + width - 1; i++)
    tile[threadIdx.x][i] = a.x.at(own, lesser(first + i, a.x.sizes[1] - 1), blockIdx.y);
  KILN_UNROLL
  for (int i = 0; i < kWarpSize; i++) tile[top + i][lane] = values[i], values[i] = 0;
  __syncwarp();

  const float bias = a.bias.data != nullptr ? a.bias.at(own) : 0;
#pragma unroll 4
  for (int tap = 0; tap < width; tap++) {
    const float weight = a.weights.at(tap, own);
    KILN_UNROLL
    for (int i = 0; i < kTokens; i++) values[i] += tile[threadIdx.x][i + tap] * weight;
  }
  Row y{&a.y.at<u8>(own, first, blockIdx.y), a.y.strides[1], channel == own ? a.y.sizes[1] - first : 0, Element::f32,
        false};
  KILN_UNROLL
  for (int i = 0; i < kTokens; i++)
    store_one(y, i, a.silu ? gated(values[i] + bias, values[i] + bias) : values[i] + bias);
}

}  // namespace kiln::gpu::view
#endif
