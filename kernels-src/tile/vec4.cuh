// Four neighbouring elements of a row, which is what a thread moves at a time.
#pragma once

#include "arch/half.cuh"
#include "tile/operand.cuh"

namespace kiln::gpu::view {

// What a kernel may assume of a row.
enum class Access {
  f32,   // f32, wide, and a whole number of vec4s
  wide,  // the same, of any type
  any,
};

// A kernel that assumes something of its inputs still writes any type: the branch costs a store nothing.
template <Access A>
constexpr Access kAnyType = A == Access::any ? Access::any : Access::wide;

struct Vec4 {
  float at[4];
};

KILN_INLINE bool has_four_bytes(Element element) { return element <= Element::i32; }

// Starts the loads and leaves the bits as they are, so that several can be in flight before widen() needs the first.
template <Access A>
KILN_INLINE Vec4 fetch(const Row& row, u32 column) {
  uint4 bits{};
  const bool words = A == Access::f32 || has_four_bytes(row.element);
  if (A != Access::any || (row.wide && column + 4 <= row.length)) {
    if (column < row.length && words) bits = *reinterpret_cast<const uint4*>(row.data + i64{4} * column);
    if (column < row.length && !words) {
      const uint2 halves = *reinterpret_cast<const uint2*>(row.data + i64{2} * column);
      bits.x = halves.x;
      bits.y = halves.y;
    }
  } else {
    u32 singles[4] = {};
    const u8* from = row.data + column * row.step;
    KILN_UNROLL
    for (int i = 0; i < 4; i++, from += row.step) {
      if (column + i < row.length && words) singles[i] = *reinterpret_cast<const u32*>(from);
      if (column + i < row.length && !words) singles[i] = *reinterpret_cast<const u16*>(from);
    }
    bits = {singles[0], singles[1], singles[2], singles[3]};
    if (!words) bits = {singles[0] | singles[1] << 16U, singles[2] | singles[3] << 16U};
  }
  return {{as_float(bits.x), as_float(bits.y), as_float(bits.z), as_float(bits.w)}};
}

template <Access A>
KILN_INLINE Vec4 widen(const Row& row, const Vec4& fetched) {
  Vec4 vec4 = fetched;
  if (A != Access::f32 && row.element != Element::f32) {
    KILN_UNROLL
    for (int i = 0; i < 4; i++) {
      const u32 half = as_bits(fetched.at[i / 2]) >> (i % 2 * 16);
      vec4.at[i] = row.element == Element::f16 ? half_to_float(half) : as_float(half << 16U);
      if (A == Access::any && row.element == Element::i32) vec4.at[i] = __int2float_rn(__float_as_int(fetched.at[i]));
    }
  }
  return vec4;
}

template <Access A>
KILN_INLINE Vec4 load(const Row& row, u32 column) {
  return widen<A>(row, fetch<A>(row, column));
}

// Rounds to the nearest bf16, ties to even, in the upper half. A NaN stays one.
KILN_INLINE u32 round_to_bf16(float value) {
  const u32 bits = as_bits(value);
  return value != value ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16U & 1U);
}

KILN_INLINE u32 narrow_pair(Element element, float low, float high) {
  if (element == Element::f16) return pack_halves(low, high);
  if (element == Element::bits16) return as_bits(low) >> 16U | (as_bits(high) & 0xffff0000U);
  return __byte_perm(round_to_bf16(low), round_to_bf16(high), 0x7632);
}

template <Access A>
KILN_INLINE void store(const Row& row, u32 column, const Vec4& vec4) {
  if (column >= row.length) return;
  const bool whole = A != Access::any || (row.wide && column + 4 <= row.length);
  if (A == Access::f32 || has_four_bytes(row.element)) {
    u32 words[4];
    KILN_UNROLL
    for (int i = 0; i < 4; i++) {
      words[i] = A == Access::any && row.element == Element::i32 ? __float2int_rz(vec4.at[i]) : as_bits(vec4.at[i]);
    }
    if (whole) *reinterpret_cast<uint4*>(row.data + i64{4} * column) = {words[0], words[1], words[2], words[3]};
    KILN_UNROLL
    for (int i = 0; i < 4; i++) {
      if (!whole && column + i < row.length) *reinterpret_cast<u32*>(row.data + (column + i) * row.step) = words[i];
    }
  } else {
    const u32 pairs[2] = {narrow_pair(row.element, vec4.at[0], vec4.at[1]),
                          narrow_pair(row.element, vec4.at[2], vec4.at[3])};
    if (whole) *reinterpret_cast<uint2*>(row.data + i64{2} * column) = {pairs[0], pairs[1]};
    KILN_UNROLL
    for (int i = 0; i < 4; i++) {
      if (whole || column + i >= row.length) continue;
      *reinterpret_cast<u16*>(row.data + (column + i) * row.step) = pairs[i / 2] >> (i % 2 * 16);
    }
  }
}

// One element of a float type.
KILN_INLINE float load_one(const Row& row, u32 column) {
  if (column >= row.length) return 0;
  const u8* from = row.data + column * row.step;
  if (row.element == Element::f32) return *reinterpret_cast<const float*>(from);
  const u32 half = *reinterpret_cast<const u16*>(from);
  return row.element == Element::f16 ? half_to_float(half) : as_float(half << 16U);
}

KILN_INLINE void store_one(const Row& row, u32 column, float value) {
  if (column >= row.length) return;
  u8* to = row.data + column * row.step;
  if (row.element == Element::f32) {
    *reinterpret_cast<float*>(to) = value;
  } else {
    *reinterpret_cast<u16*>(to) = narrow_pair(row.element, value, value);
  }
}

// Without a branch, after which the next load would wait for this one.
KILN_INLINE i64 load_integer(const Row& row, u32 column) {
  const int* from = reinterpret_cast<const int*>(row.data + column * row.step);
  const bool inside = column < row.length, is_long = row.element == Element::i64;
  const int low = inside ? from[0] : 0, high = inside && is_long ? from[1] : 0;
  return i64{is_long ? high : low >> 31} << 32U | static_cast<u32>(low);
}

}  // namespace kiln::gpu::view
