// How fast each pair of a head turns, and by which of a token's positions. At position 131,071, the rounding of one f32
// would be 0.01 radians, so the rates are kept in two.
#pragma once

#include "tile/arguments.cuh"

namespace kiln::gpu::view {

// The pairs are dealt to four sections, over and over.
enum class Sectioning {
  none,
  consecutive,
  interleaved,  // the first three take turns while they last, and the fourth has what is left
  restarting,   // consecutive, but frequencies fall twice as fast, and start again in each section
};

// The sum of two floats, with about 44 bits.
struct Precise {
  float high, low;

#ifdef __CUDACC__
  [[nodiscard]] KILN_INLINE Precise times(Precise other) const {
    const float product = __fmul_rn(high, other.high);
    return {product, fmaf(high, other.low, fmaf(low, other.high, fmaf(high, other.high, -product)))};
  }
  [[nodiscard]] KILN_INLINE Precise plus(Precise other) const {
    const float sum = __fadd_rn(high, other.high), taken = sum - high;
    return {sum, (high - (sum - taken)) + (other.high - taken) + (low + other.low)};
  }
  [[nodiscard]] KILN_INLINE Precise over(float divisor) const {
    const float inverse = __fdividef(1, divisor), quotient = __fmul_rn(high, inverse);
    return {quotient, (fmaf(-quotient, divisor, high) + low) * inverse};
  }
#endif
};

struct Frequencies {
  Precise ratio;  // of two neighbouring pairs
  // Turns a radian: before YaRN's ramp, for its first pair, with each further one, and after it.
  Precise fast, on_ramp, slope, slow;
  float ramp_first, ramp_end;  // pairs
  Sectioning sectioning;
  int sections[3];
  Radix cycle;
};

#ifdef __CUDACC__
// Turns a position, for four neighbouring pairs.
struct Rates {
  Precise of_pairs[4];
  u32 lists = 0;  // two bits for each: its section

  KILN_INLINE Rates(const Frequencies& f, int first) {
    Precise power{1, 0};
    KILN_UNROLL
    for (int i = 0; i < 4; i++) {
      const int pair = first + i;
      int steps = pair;
      if (f.sectioning != Sectioning::none) lists |= section_of(f, pair, steps) << (2 * i);
      power = i == 0 ? raised(f.ratio, steps) : steps == 0 ? Precise{1, 0} : power.times(f.ratio);
      Precise unit = f.slow;
      if (pair < f.ramp_end)
        unit = pair < f.ramp_first ? f.fast : f.on_ramp.plus(f.slope.times({pair - f.ramp_first, 0}));
      of_pairs[i] = power.times(unit);
    }
  }

 private:
  static KILN_INLINE Precise raised(Precise base, int exponent) {
    Precise power{1, 0};
#pragma unroll 1
    for (; exponent > 0; exponent /= 2, base = base.times(base)) {
      if (exponent % 2 != 0) power = power.times(base);
    }
    return power;
  }

  // Where frequencies start again, `steps` becomes the pair's place in its section.
  static KILN_INLINE u32 section_of(const Frequencies& f, int pair, int& steps) {
    int place = f.cycle.inner(pair);
    if (f.sectioning == Sectioning::interleaved) {
      const int turn = place % 3;
      return place / 3 < (turn == 0 ? f.sections[0] : turn == 1 ? f.sections[1] : f.sections[2]) ? turn : 3;
    }
    u32 section = 0;
    KILN_UNROLL
    for (int i = 0; i < 3; i++) {
      if (section == i && place >= f.sections[i]) place -= f.sections[i], section++;
    }
    if (f.sectioning == Sectioning::restarting) steps = place;
    return section;
  }
};
#endif

}  // namespace kiln::gpu::view
