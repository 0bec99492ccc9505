// What the kernels of a recurrence share. Each head of each sequence has a state M, with a row for each channel of v
// and a column for each of k. A token first scales the columns by its decay.
#pragma once

#include "recurrent/states.cuh"

namespace kiln::gpu::view {

enum class Update {
  delta,   // decay = exp(gate). M += rate * (v - M k) k', and y = M q
  mamba,   // step = softplus(rate + its bias), and decay = exp(step * gate). M += step * v k', and y = M q + skip * v
  linear,  // decay = gate. M += v k', and y = M q
  wkv6,    // the same, but y = (the M before the token + v (k * first)') q
  wkv7,    // decay = gate. M += v k' + (the M before the token times first) second', and y = M q
};

// Tensors are [channel, head, token, sequence].
struct RecurrenceArguments {
  Strided y, q, k, v, gate, rate, first, second, rate_bias, skip;
  StateArguments states;
  int key_heads, group;  // mamba's head h reads key head h / group, and any other's h % key_heads
  float scale;           // of y
  bool keys_outermost;   // a state lies [column][row]
};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "map/chain.cuh"

namespace kiln::gpu::view {

KILN_INLINE float mamba_step(const RecurrenceArguments& a, int head, int token, int sequence) {
  const float bias = a.rate_bias.data != nullptr ? a.rate_bias.at(0, head) : 0;
  return apply<Function::softplus>(a.rate.at(0, head, token, sequence) + bias, 0, {});
}

}  // namespace kiln::gpu::view
#endif
