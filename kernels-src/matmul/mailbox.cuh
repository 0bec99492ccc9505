// Small partial sums, from block to block through L2. A mailbox has all bits set while it is empty, so the sums are
// their own signal and need no fence.
#pragma once

#include "arch/memory.cuh"
#include "arch/warp.cuh"
#include "matmul/epilogue.cuh"

namespace kiln::gpu {

constexpr u32 kEmptyMailbox = 0xffffffff;

KILN_INLINE void send_mail(float4* box, const float (&sums)[4]) {
  const auto sealed = [](float sum) { return as_float(min(as_bits(sum), kEmptyMailbox - 1)); };  // both are NaNs
  store_coherent(box, make_float4(sealed(sums[0]), sealed(sums[1]), sealed(sums[2]), sealed(sums[3])));
}

// Waits for `senders` senders, of at most Most. Each fills Count boxes, which lie a warp apart from boxes_of(sender)
// on. Passes the sums to take(box, sums), sender by sender, and empties the boxes.
template <int Most, int Count, class BoxesOf, class Take>
KILN_INLINE void receive_mail(int senders, const BoxesOf& boxes_of, const Take& take) {
  float4 mail[Most][Count];
  const auto for_each_box = [&](const auto& step) {
    KILN_UNROLL
    for (int sender = 0; sender < Most; sender++) {
      if (sender > 0 && sender >= senders) break;
      float4* boxes = boxes_of(sender);
      KILN_UNROLL
      for (int i = 0; i < Count; i++) step(i, boxes + i * kWarpSize, mail[sender][i]);
    }
  };
  for (u32 highest = kEmptyMailbox; __any_sync(kAllLanes, highest == kEmptyMailbox);) {
    highest = 0;
    for_each_box([](int, const float4* box, float4& v) { v = load_coherent(box); });
    for_each_box([&](int, const float4*, const float4& v) {
      highest = max(max(highest, max(as_bits(v.x), as_bits(v.y))), max(as_bits(v.z), as_bits(v.w)));
    });
  }
  for_each_box([&](int i, float4* box, const float4& v) {
    take(i, v);
    *reinterpret_cast<uint4*>(box) = make_uint4(kEmptyMailbox, kEmptyMailbox, kEmptyMailbox, kEmptyMailbox);
  });
}

}  // namespace kiln::gpu
