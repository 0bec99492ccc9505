// Shared memory, copies into it by all threads, and words that blocks pass to each other.
#pragma once

#include "arch/base.cuh"

namespace kiln::gpu {

KILN_INLINE u8* dynamic_shared() {
  extern __shared__ __align__(1024) u8 kiln_dynamic_shared[];
  return kiln_dynamic_shared;
}

KILN_INLINE u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

template <class T>
KILN_INLINE T& in_shared(u32 address) {
  return *static_cast<T*>(__cvta_shared_to_generic(address));
}

// How far to unroll a loop of start_copy(): where it is a load and a store, several loads must be under way at once.
#if KILN_HAS_CP_ASYNC
constexpr int kCopiesInFlight = 1;
#else
constexpr int kCopiesInFlight = 4;
#endif

// Copies 16 bytes from global to shared memory. They have arrived after commit_copies() and wait_for_copies().
KILN_INLINE void start_copy(void* to, const void* from) {
#if KILN_HAS_CP_ASYNC
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from) : "memory");
#else
  *static_cast<uint4*>(to) = *static_cast<const uint4*>(from);
#endif
}

// The same for one word, which has arrived after wait_for_all_copies().
KILN_INLINE void start_word_copy(u32 to, const void* from) {
#if KILN_HAS_MMA_K16  // cp.async came with the same generation
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from) : "memory");
#else
  in_shared<u32>(to) = *static_cast<const u32*>(from);
#endif
}

KILN_INLINE void wait_for_all_copies() {
#if KILN_HAS_MMA_K16
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

KILN_INLINE void commit_copies() {
#if KILN_HAS_CP_ASYNC
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until at most Pending of this thread's committed groups are under way.
template <int Pending>
KILN_INLINE void wait_for_copies() {
#if KILN_HAS_CP_ASYNC
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

// An address in global memory that the compiler works out here and once, and from which it counts constant offsets.
template <class T>
KILN_INLINE T* opaque(T* address) {
  asm volatile("" : "+l"(address));
  return address;
}

constexpr int kCacheLine = 128;  // bytes

KILN_INLINE void prefetch_line(const void* from) { asm volatile("prefetch.global.L2 [%0];" ::"l"(from)); }

KILN_INLINE void prefetch_to_l1(const void* from) { asm volatile("prefetch.global.L1 [%0];" ::"l"(from)); }

// A few kilobytes that the last token's weights have pushed out of the L2 cache, for a kernel that is waiting anyway.
// Only the first block asks.
KILN_INLINE void prefetch_constants(const void* from, int bytes) {
#if KILN_PDL
  const int at = (threadIdx.y * blockDim.x + threadIdx.x) * kCacheLine;
  if (blockIdx.x == 0 && from != nullptr && at < bytes) prefetch_line(static_cast<const u8*>(from) + at);
#endif
}

// 16 bytes that no other thread of the block will read.
KILN_INLINE void load_once(u32 (&words)[4], const void* from) {
  asm volatile("ld.global.L1::no_allocate.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(from));
}

// These go past the multiprocessor's own cache, to where a running block of the same grid sees them.
KILN_INLINE void store_coherent(float4* to, float4 v) {
  asm volatile("st.volatile.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w)
               : "memory");
}

KILN_INLINE float4 load_coherent(const float4* from) {
  float4 v;
  asm volatile("ld.volatile.global.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
               : "l"(from)
               : "memory");
  return v;
}

}  // namespace kiln::gpu
