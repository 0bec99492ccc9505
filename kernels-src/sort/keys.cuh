// Numbers as integers that sort as they do.
#pragma once

#include "tile/strided.cuh"

namespace kiln::gpu::view {

// Both zeros are one key, and a NaN is below all others.
KILN_INLINE u32 key_of(float value) {
  const u32 bits = as_bits(value + 0.0F);
  return value != value ? 0 : bits ^ (static_cast<u32>(static_cast<int>(bits) >> 31) | 0x80000000U);
}

// A key with its column. No two of a row are equal: of equal keys, the earlier column is the greater. None is 0.
KILN_INLINE u64 entry_of(u32 key, u32 column) { return u64{key} << 32U | ~column; }
KILN_INLINE u32 column_of(u64 entry) { return ~static_cast<u32>(entry); }

}  // namespace kiln::gpu::view
