// Messages between the blocks of a cluster. Needs the features cluster and bulk_copy.
#pragma once

#include "arch/bulk_copy.cuh"

namespace kiln::gpu {

// Once all threads have arrived, a wait returns: every block runs, and has set up its barriers.
KILN_INLINE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }
KILN_INLINE void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

// To a place in block `rank`'s shared memory, counted on that block's barrier.
KILN_INLINE void send_to_block(int rank, u32 to, float4 v, Barrier done) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(to) : "r"(rank));
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(done.address) : "r"(rank));
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(to),
      "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w), "r"(done.address)
      : "memory");
}

}  // namespace kiln::gpu
