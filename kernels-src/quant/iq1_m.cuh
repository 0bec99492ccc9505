#pragma once

#include "quant/iq1.cuh"

namespace kiln::gpu {

// The low bytes of 32 indices, a nibble for each with its other three bits and its sign, then 16 bits for each piece:
// four 3-bit scales and one nibble of the block's f16 factor. So the scales stay in the shared header.
struct IQ1_M : Iq1<kSignPerOctet, 0, 16> {
  static constexpr int kBytes = 56, kFactorAt = 48;
  static constexpr Field kShared{48, 8};

  static KILN_INLINE u32 index_bit(u32 n) { return 8 * n; }
  static KILN_INLINE u32 high_index_bit(u32 n) { return 8 * 32 + 4 * n; }
  static KILN_INLINE u32 sign_bit(u32 octet) { return high_index_bit(octet) + 3; }

  static KILN_INLINE Scale scale_of(const Bytes<8>& shared, int quarter, int group, u32 /*bits*/, float unit) {
    const u32 even = permute_bytes(shared.words[0], shared.words[1], 0x51);  // the top bytes of pieces 0 and 2
    const u32 odd = permute_bytes(shared.words[0], shared.words[1], 0x73);
    const float factor = half_to_float(select_bits(0xf0f0, odd, even >> 4U));
    const u32 scales = permute_bytes(shared.words[0], shared.words[1], 0x10 + 0x22 * quarter);
    return {factor * unit * static_cast<float>((scales >> (3 * group) & 7U) * 2 + 1), 0};
  }
};

}  // namespace kiln::gpu
