// Rotary position embedding, with the norm of each head before it and the store into a cache after it. A team takes a
// head, and a thread four pairs at a time.
#pragma once

#include "tile/arguments.cuh"

namespace kiln::gpu::view {

struct RopeArguments {
  static constexpr int kMaxParts = 3;

  struct Heads {
    Row first;
    i64 head_stride, token_stride, sequence_stride;
  };
  struct Part {
    int first_head;  // the parts' heads are numbered together
    int offset, dimensions;
    bool rotate;
    Heads x, y;
    Row norm_weight, cells;
    i64 cell_count;
  };

  int rows;
  Radix heads, tokens;
  bool neox, any_norm;
  float norm_epsilon;
  float log2_ratio;                  // of two neighbouring pairs' frequencies
  float slow_turns, fast_turns;      // turns a radian, for the pairs after and before YaRN's ramp
  float ramp_start, ramp_steepness;  // in pairs
  float magnitude;
  Row positions, factors;
  Part parts[kMaxParts];
};

constexpr GeneralKernel kRopeAny{"rope of any view", "rope<Access::any>"};
constexpr GeneralKernel kRope{"rope", "rope<Access::f32>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "arch/approximate.cuh"
#include "tile/team.cuh"

namespace kiln::gpu::view {

KILN_INLINE void rotate_pair(const RopeArguments& args, float position, int pair, float factor, float& a, float& b) {
  const float slowness = __saturatef((pair - args.ramp_start) * args.ramp_steepness);
  const float rate =
      fast_exp2(pair * args.log2_ratio) * (args.fast_turns + (args.slow_turns - args.fast_turns) * slowness);
  const float per_position = args.factors.length > 0 ? rate * fast_reciprocal(factor) : rate;
  // Whole turns drop out exactly, and within one turn the hardware's sine and cosine are right to 2^-21.
  const float angle = 6.283185307F * fmaf(position, per_position, -rintf(position * per_position));
  const float sine = __sinf(angle) * args.magnitude, cosine = __cosf(angle) * args.magnitude, first = a;
  a = first * cosine - b * sine;
  b = first * sine + b * cosine;
}

KILN_INLINE void rotate_vec4s(const RopeArguments& args, float position, int pair, const Vec4& factors, Vec4 (&v)[2]) {
  KILN_UNROLL
  for (int i = 0; i < 4; i++) {
    if (args.neox) {
      rotate_pair(args, position, pair + i, factors.at[i], v[0].at[i], v[1].at[i]);
    } else {
      rotate_pair(args, position, pair + i, factors.at[i], v[i / 2].at[i % 2 * 2], v[i / 2].at[i % 2 * 2 + 1]);
    }
  }
}

KILN_INLINE Row until(Row row, int end) {
  row.length = lesser(row.length, end);
  return row;
}

// A vec4 of a head, of which only the columns before `end` count, with its norm's weights.
template <Access A>
struct HeadVec4 {
  int column, end;
  Vec4 bits, weights;

  KILN_INLINE void fetch_from(const Row& x, const Row& weight) {
    bits = fetch<A>(until(x, end), column);
    weights = fetch<A>(until(weight, end), column);
  }
  [[nodiscard]] KILN_INLINE Vec4 value(const Row& x, const Row& weight, float scale) const {
    const Vec4 v = widen<A>(x, bits);
    return make_vec4([&](int i) { return weight.length > 0 ? v.at[i] * scale * weights.at[i] : v.at[i]; });
  }
};

// Four pairs, on their way from memory.
template <Access A>
struct Pairs {
  HeadVec4<A> first, second;
  Vec4 factors;

  KILN_INLINE Pairs(const RopeArguments& args, const RopeArguments::Part& part, const Row& x, int pair) {
    const bool halves = args.neox && part.rotate;
    const int half = part.dimensions / 2, end = part.offset + part.dimensions;
    first = {part.offset + (halves ? pair : 2 * pair), halves ? end - half : end};
    second = {first.column + (halves ? half : 4), end};
    first.fetch_from(x, part.norm_weight);
    second.fetch_from(x, part.norm_weight);
    factors = fetch<A>(args.factors, pair);
  }
};

template <Access A>
KILN_INLINE float inverse_rms(const Row& x, bool wanted, float epsilon) {
  float squares = 0;
  const auto vec4s = [&](Vec4Place at) { return load<A>(x, at.column); };
  each_value<Access::any>(wanted ? x.length : 0, vec4s, [&](float value) { squares += value * value; });
  return rsqrtf(__fdividef(team_sum<0>(squares), x.length) + epsilon);
}

template <Access A>
KILN_INLINE void run_rope(const RopeArguments& args) {
  allow_next_kernel();
  // A team past the last head repeats it, for the norm's exchanges, and stores nothing.
  const u32 number = lesser<u32>(team_row(), args.rows - 1), step = args.heads.outer(number);
  const int head = args.heads.inner(number), token = args.tokens.inner(step), sequence = args.tokens.outer(step);
  const auto& part = args.parts[(head >= args.parts[1].first_head) + (head >= args.parts[2].first_head)];
  const auto row = [&](const RopeArguments::Heads& heads, i64 place) {
    Row result = heads.first;
    result.data +=
        (head - part.first_head) * heads.head_stride + place * heads.token_stride + sequence * heads.sequence_stride;
    return result;
  };
  const Row x = row(part.x, token), weight = part.norm_weight;
  wait_for_previous_kernel();

  // Everything that a thread of a usual head needs is asked for at once.
  int pair = 4 * threadIdx.x;
  Pairs<A> pairs(args, part, x, pair);
  const i64 position = load_integer(args.positions, token), listed = load_integer(part.cells, token);
  const float scale = args.any_norm ? inverse_rms<A>(x, weight.length > 0, args.norm_epsilon) : 1;
  const i64 cell = part.cells.length > 0 ? listed : token;
  const bool stored = team_row() < args.rows && cell >= 0 && cell < part.cell_count;
  const Row y = until(row(part.y, cell), stored ? x.length : 0);
  const auto write = [&](const HeadVec4<A>& at, const Vec4& vec4) {
    store<kAnyType<A>>(until(y, at.end), at.column, vec4);
  };

  while (true) {
    Vec4 vec4s[2] = {pairs.first.value(x, weight, scale), pairs.second.value(x, weight, scale)};
    if (part.rotate) rotate_vec4s(args, position, pair, pairs.factors, vec4s);
    write(pairs.first, vec4s[0]);
    write(pairs.second, vec4s[1]);
    pair += 4 * blockDim.x;
    if (2 * pair >= part.dimensions) break;
    pairs = Pairs<A>(args, part, x, pair);
  }

  // The columns before and after those that rotate.
  const int before = round_up(part.offset, 4), end = part.offset + part.dimensions;
#pragma unroll 1
  for (int i = 4 * threadIdx.x; i < before + x.length - end; i += 4 * blockDim.x) {
    HeadVec4<A> rest{i < before ? i : i - before + end, i < before ? part.offset : x.length};
    rest.fetch_from(x, weight);
    write(rest, rest.value(x, weight, scale));
  }
}

template <Access A>
__global__ void __launch_bounds__(kRowThreads, 2) rope(const RopeArguments args) {
  run_rope<A>(args);
}

}  // namespace kiln::gpu::view
#endif
