// Programmatic dependent launch. KILN_PDL is 1 when the candidate asks for it and the target has it, and the same
// switch sets the launch attribute.
#pragma once

namespace kiln {

// Returns once the previous kernel of the stream has ended and its writes are visible. Before it, a kernel may touch
// no global memory but what no kernel writes.
__device__ __forceinline__ void wait_for_previous_kernel() {
#if KILN_PDL
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The next kernel may start once every block has called this or ended.
__device__ __forceinline__ void allow_next_kernel() {
#if KILN_PDL
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace kiln
