// How a kernel finds a tensor's rows. The host numbers the rows of an operation, and turns each operand's strides,
// broadcasting and reshaping into one formula from that number to an address.
#pragma once

#include "arch/base.cuh"

namespace kiln::gpu::view {

// Divides numbers below 2^31 with a multiplication and a shift.
struct Divisor {
  u32 multiplier;
  u32 shift;

  static KILN_INLINE constexpr Divisor of(u32 value) {
    u32 bits = 0;
    while ((u64{1} << bits) < value) bits++;
    return {static_cast<u32>((((u64{1} << bits) - value) << 32U) / value + 1), bits};
  }
  [[nodiscard]] KILN_INLINE constexpr u32 divide(u32 number) const {
    return (static_cast<u32>(u64{number} * multiplier >> 32U) + number) >> shift;
  }
};

// Splits a number into two coordinates.
struct Radix {
  Divisor divisor;
  u32 size;

  static KILN_INLINE constexpr Radix of(i64 size) {
    return {Divisor::of(static_cast<u32>(size)), static_cast<u32>(size)};
  }
  [[nodiscard]] KILN_INLINE constexpr u32 outer(u32 number) const { return divisor.divide(number); }
  [[nodiscard]] KILN_INLINE constexpr u32 inner(u32 number) const { return number - outer(number) * size; }
};

// The four-byte types come first. bits16 is for copies that must keep every bit.
enum class Element : u8 { f32, i32, f16, bf16, bits16, i64, block };

// A row of length 0 reads as zeros and ignores writes. That stands for an operand that was left out, a thread beyond
// the last row, and a row number outside its table.
struct Row {
  u8* data;
  i64 step;
  int length;
  Element element;
  bool wide;  // no gaps, and aligned for vector loads
};

// Row r is at data + r * stride + the sum of (r / divisor) * jump. Every coordinate is the difference of two such
// quotients, and where dimensions lie without a gap the terms cancel, so most tensors have none.
struct Operand {
  struct Term {
    Divisor divisor;
    i64 jump;
  };
  static constexpr int kMaxTerms = 7;

  u8* data;
  i64 step;
  i64 stride;
  int term_count;
  Element element;
  bool wide;
  Term terms[kMaxTerms];

  [[nodiscard]] KILN_INLINE i64 offset(u32 number) const {
    u64 bytes = number * static_cast<u64>(stride);  // the terms may wrap around before they cancel
#ifdef __CUDACC__
#pragma unroll 1
#endif
    for (int i = 0; i < term_count; i++) bytes += terms[i].divisor.divide(number) * static_cast<u64>(terms[i].jump);
    return static_cast<i64>(bytes);
  }
  [[nodiscard]] KILN_INLINE Row row(u32 number, int length) const {
    return {data + offset(number), step, data != nullptr ? length : 0, element, wide};
  }
};

}  // namespace kiln::gpu::view
