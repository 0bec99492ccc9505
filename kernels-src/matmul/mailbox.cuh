// Small partial sums, from block to block through L2. A mailbox has all bits set while it is empty, so the sums are
// their own signal and need no fence.
#pragma once

#include "arch/memory.cuh"
#include "matmul/epilogue.cuh"

namespace kiln::gpu {

constexpr u32 kEmptyMailbox = 0xffffffff;

KILN_INLINE void send_mail(float4* box, const float (&sums)[4]) {
  const auto sealed = [](float sum) { return as_float(min(as_bits(sum), kEmptyMailbox - 1)); };  // both are NaNs
  store_coherent(box, make_float4(sealed(sums[0]), sealed(sums[1]), sealed(sums[2]), sealed(sums[3])));
}

// Waits for those of Count boxes for which box_of(i) is not null, passes each to take(i, sums) in order, and empties
// it.
template <int Count, class BoxOf, class Take>
KILN_INLINE void receive_mail(const BoxOf& box_of, const Take& take) {
  float4 mail[Count];
  for (u32 highest = kEmptyMailbox; highest == kEmptyMailbox;) {
    highest = 0;
    KILN_UNROLL
    for (int i = 0; i < Count; i++) mail[i] = box_of(i) ? load_coherent(box_of(i)) : make_float4(0, 0, 0, 0);
    KILN_UNROLL
    for (const float4& v : mail)
      highest = max(max(highest, max(as_bits(v.x), as_bits(v.y))), max(as_bits(v.z), as_bits(v.w)));
  }
  const float empty = as_float(kEmptyMailbox);
  KILN_UNROLL
  for (int i = 0; i < Count; i++) {
    take(i, mail[i]);
    if (box_of(i)) *box_of(i) = make_float4(empty, empty, empty, empty);
  }
}

}  // namespace kiln::gpu
