// One token of the delta net or of Mamba, on aligned rows. The grid and the teams are those of serial.cuh, but nothing
// is staged, and all addresses are known before the wait.
#pragma once

#include "recurrent/serial.cuh"

namespace kiln::gpu::view {

constexpr GeneralKernel kOneDelta{"delta net for one token", "recur_once<Update::delta>"};
constexpr GeneralKernel kOneMamba{"selective scan for one token", "recur_once<Update::mamba>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
namespace kiln::gpu::view {

template <Update U>
__global__ void __launch_bounds__(SerialLayout::kThreads, 3) recur_once(const RecurrenceArguments a) {
  constexpr bool kMamba = U == Update::mamba;
  constexpr int kEach = SerialLayout::kLaneColumns;
  allow_next_kernel();
  const StateRow own = locate_row<U>(a, threadIdx.y);
  const int sequence = blockIdx.z, key_head = kMamba ? blockIdx.y : blockIdx.y % a.key_heads, columns = a.k.sizes[0];
  const int offset = (own.head * a.v.sizes[0] + own.channel) * columns;
  const auto of_head = [&](const Strided& t, int head, int channel = 0) {
    return opaque(&t.at(channel, head, 0, sequence));
  };
  const float *q_at = of_head(a.q, key_head), *k_at = of_head(a.k, key_head), *gate_at = of_head(a.gate, own.head);
  const float *rate_at = of_head(a.rate, own.head), *v_at = of_head(a.v, own.head, own.channel);
  const float *bias_at = of_head(a.rate_bias, own.head), *skip_at = of_head(a.skip, own.head);
  float *const y_at = of_head(a.y, own.head, own.channel), *const last = a.states.snapshot(sequence, 0) + offset;
  const auto column = [&](int i) { return 4 * (i / 4 * static_cast<int>(blockDim.x) + static_cast<int>(threadIdx.x)); };
  const auto load_row = [&](float(&values)[kEach], const float* row) {
    KILN_UNROLL
    for (int i = 0; i < kEach; i += 4) {
      const float4 v = column(i) < columns ? *reinterpret_cast<const float4*>(row + column(i)) : float4{};
      values[i] = v.x, values[i + 1] = v.y, values[i + 2] = v.z, values[i + 3] = v.w;
    }
  };
  prefetch_state<U>(a, own);
  wait_for_previous_kernel();

  float q[kEach], k[kEach], gates[kEach], state[kEach];
  const bool by_column = a.gate.sizes[0] > 1;
  const float* const first = a.states.first(sequence) + offset;
  load_row(q, q_at);
  load_row(k, k_at);
  if (by_column) load_row(gates, gate_at);
  const float gate = *gate_at, value = *v_at, raw_rate = *rate_at;
  const float bias = kMamba && a.rate_bias.data != nullptr ? *bias_at : 0;
  const float skip = kMamba && a.skip.data != nullptr ? *skip_at : 0;
  load_row(state, first);

  const float rate = kMamba ? apply<Function::softplus>(raw_rate + bias, 0, {}) : raw_rate, pace = kMamba ? rate : 1;
  const float decay = fast_exp(pace * gate);
  KILN_UNROLL
  for (int i = 0; i < kEach; i++) state[i] *= by_column ? fast_exp(pace * gates[i]) : decay;
  const float added = rate * (kMamba ? value : value - row_dot(state, k));
  KILN_UNROLL
  for (int i = 0; i < kEach; i++) state[i] += added * k[i];
  const float y = row_dot(state, q) * a.scale;
  if (!own.exists) return;
  if (threadIdx.x == 0) *y_at = kMamba ? fmaf(skip, value, y) : y;
  KILN_UNROLL
  for (int i = 0; i < kEach; i += 4) {
    if (column(i) < columns)
      *reinterpret_cast<float4*>(last + column(i)) = {state[i], state[i + 1], state[i + 2], state[i + 3]};
  }
}

}  // namespace kiln::gpu::view
#endif
