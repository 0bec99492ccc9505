// Loads and stores of elements whose type is known when the kernel is compiled. Offsets count elements.
#pragma once

#include "tile/vec4.cuh"

namespace kiln::gpu::view {

template <Element E>
struct Elements {
  static constexpr int kBytes = E <= Element::i32 ? 4 : 2;

  static KILN_INLINE float load_one(const u8* data, int offset) {
    return widened(kBytes == 4 ? reinterpret_cast<const u32*>(data)[offset]
                               : reinterpret_cast<const u16*>(data)[offset]);
  }

  // One element, or an aligned vector of 8 or 16 bytes.
  template <int Width>
  static KILN_INLINE void load(float (&values)[Width], const u8* data, int offset) {
    if constexpr (Width == 1) {
      values[0] = load_one(data, offset);
    } else {
      const u8* from = data + i64{offset} * kBytes;
      uint4 bits;
      if constexpr (Width * kBytes == 16) {
        bits = *reinterpret_cast<const uint4*>(from);
      } else {
        const uint2 half = *reinterpret_cast<const uint2*>(from);
        bits = {half.x, half.y};
      }
      const u32 words[4] = {bits.x, bits.y, bits.z, bits.w};
      KILN_UNROLL
      for (int i = 0; i < Width; i++) values[i] = widened(words[i * kBytes / 4] >> (i * kBytes % 4 * 8));
    }
  }

  template <int Width>
  static KILN_INLINE void store(u8* data, int offset, const float (&values)[Width]) {
    u32 words[4] = {};
    KILN_UNROLL
    for (int i = 0; i < ceil_div(Width * kBytes, 4); i++) {
      if constexpr (kBytes == 4) {
        words[i] = E == Element::i32 ? __float2int_rz(values[i]) : as_bits(values[i]);
      } else {
        words[i] = narrow_pair(E, values[2 * i], values[(2 * i + 1) % Width]);
      }
    }
    u8* to = data + i64{offset} * kBytes;
    if constexpr (Width * kBytes == 16) *reinterpret_cast<uint4*>(to) = {words[0], words[1], words[2], words[3]};
    if constexpr (Width * kBytes == 8) *reinterpret_cast<uint2*>(to) = {words[0], words[1]};
    if constexpr (Width * kBytes == 4) *reinterpret_cast<u32*>(to) = words[0];
    if constexpr (Width * kBytes == 2) *reinterpret_cast<u16*>(to) = words[0];
  }

 private:
  static KILN_INLINE float widened(u32 bits) {
    if (E == Element::i32) return __int2float_rn(bits);
    if (E == Element::f16) return half_to_float(bits);
    return as_float(kBytes == 4 ? bits : bits << 16U);
  }
};

}  // namespace kiln::gpu::view
