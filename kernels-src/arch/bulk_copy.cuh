// The bulk copy engine and the barriers that count its bytes. Needs the feature bulk_copy.
#pragma once

#include "arch/memory.cuh"

// Consumer Blackwell runs the cluster form slowly, and NVRTC 12.0 knows no other.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define KILN_BULK_COPY "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes"
#else
#define KILN_BULK_COPY "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
#endif

namespace kiln::gpu {

// True in one lane of a converged warp.
KILN_INLINE bool elect_one() {
  u32 elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected;
}

// Eight bytes of shared memory. A phase ends when all arrivals and all expected bytes are in.
struct Barrier {
  static constexpr int kBytes = 8;
  u32 address;

  KILN_INLINE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  KILN_INLINE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  KILN_INLINE void arrive_and_expect(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  KILN_INLINE void wait(u32 parity) const {
    asm volatile(
        "{.reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra AGAIN;}" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

// Orders this thread's ordinary accesses of shared memory before later ones by the copy engine or by wgmma.
KILN_INLINE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

KILN_INLINE void fence_barrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

// Addresses and sizes are multiples of 16.
KILN_INLINE void bulk_copy(u32 to, const void* from, int bytes, Barrier done) {
  asm volatile(KILN_BULK_COPY " [%0], [%1], %2, [%3];" ::"r"(to), "l"(from), "r"(bytes), "r"(done.address) : "memory");
}

// For data that is read once: it leaves L2 first, and so does not push activations out.
KILN_INLINE void bulk_copy_streaming(u32 to, const void* from, int bytes, Barrier done) {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile(KILN_BULK_COPY ".L2::cache_hint [%0], [%1], %2, [%3], %4;" ::"r"(to), "l"(from), "r"(bytes),
               "r"(done.address), "l"(policy)
               : "memory");
}

KILN_INLINE void prefetch_to_l2(const void* from, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
}

}  // namespace kiln::gpu
