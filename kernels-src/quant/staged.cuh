// A format whose codebook a block has copied into its shared memory, where a look-up takes half the instructions.
#pragma once

#include "arch/memory.cuh"
#include "quant/format.cuh"

namespace kiln::gpu {

// The copies of an entry lie side by side, and neighbouring lanes read different ones. With one copy, a warp's look-up
// takes 3.5 turns at the banks on average; with 16 it takes two, and with 32 one.
template <class F, int Copies, int At = 0>
struct Staged : F {
  static constexpr int kStagedBytes = Copies * kCodebookBytes<F>;
  static constexpr int kIndexShift = Copies == 1 ? 2 : Copies == 16 ? 6 : 7;
  static_assert(1 << kIndexShift == Copies * sizeof(u32));

  static KILN_INLINE u32 entry(u32 offset) {
    return *reinterpret_cast<const u32*>(dynamic_shared() + At + (offset | threadIdx.x % Copies * 4));
  }

  static KILN_INLINE void stage(int thread, int threads) {
    uint4* const to = reinterpret_cast<uint4*>(dynamic_shared() + At);
#pragma unroll 4
    for (u32 i = thread; i < kStagedBytes / sizeof(uint4); i += threads) {
      const auto word = [&](u32 j) { return F::entry(Copies < 4 ? (4 * i + j) / Copies : 4 * i / Copies); };
      to[i] = Copies < 4 ? make_uint4(word(0), word(1), word(2), word(3)) : splat(word(0));
    }
  }

 private:
  static KILN_INLINE uint4 splat(u32 word) { return make_uint4(word, word, word, word); }
};

}  // namespace kiln::gpu
