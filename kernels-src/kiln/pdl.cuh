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

// Reads 4, 8 or 16 aligned bytes that no kernel writes, such as weights, through the read-only path. It is the one
// load that may come before the wait. The comment on the instruction is the mark that kiln's check looks for.
template <class T>
__device__ __forceinline__ T load_constant(const T* address) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8 || sizeof(T) == 16, "load_constant reads 4, 8 or 16 bytes");
  unsigned words[sizeof(T) / 4];
  if constexpr (sizeof(T) == 4) {
    asm volatile("ld.global.nc.b32 %0, [%1]; // kiln:constant" : "=r"(words[0]) : "l"(address));
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("ld.global.nc.v2.b32 {%0, %1}, [%2]; // kiln:constant"
                 : "=r"(words[0]), "=r"(words[1])
                 : "l"(address));
  } else {
    asm volatile("ld.global.nc.v4.b32 {%0, %1, %2, %3}, [%4]; // kiln:constant"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "l"(address));
  }
  T value;
  memcpy(&value, words, sizeof(T));
  return value;
}

}  // namespace kiln
