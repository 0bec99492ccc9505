// Rotary position embedding, with the norm of each head before it and the store into a cache after it. A team takes a
// head, and a thread four pairs at a time.
#pragma once

#include "rope/frequencies.cuh"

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
    bool rotate, normed;
    Heads x, y;
    Row norm_weight, cells;
    i64 cell_count;
  };

  int rows;
  Radix heads, tokens;
  bool neox, any_norm;
  float norm_epsilon;
  Frequencies frequencies;
  float magnitude;
  Row positions, factors;
  Part parts[kMaxParts];
};

constexpr GeneralKernel kRopeAny{"rope of any view", "rope<Access::any>"};
constexpr GeneralKernel kRopeWide{"rope of any type", "rope<Access::wide>"};
constexpr GeneralKernel kRope{"rope", "rope<Access::f32>"};

}  // namespace kiln::gpu::view

#ifdef __CUDACC__
#include "arch/approximate.cuh"
#include "tile/team.cuh"

namespace kiln::gpu::view {

KILN_INLINE void rotate_pair(const RopeArguments& args, float position, Precise rate, float& a, float& b) {
  // Whole turns drop out exactly, and within one turn the hardware's sine and cosine are right to 2^-21.
  const float angle = 6.283185307F * fmaf(position, rate.low, fmaf(position, rate.high, -rintf(position * rate.high)));
  const float sine = __sinf(angle) * args.magnitude, cosine = __cosf(angle) * args.magnitude, first = a;
  a = first * cosine - b * sine;
  b = first * sine + b * cosine;
}

// A token's positions. Without sections, there is only the first.
KILN_INLINE Vec4 positions_of(const RopeArguments& args, int token) {
  if (args.frequencies.sectioning == Sectioning::none)
    return {{static_cast<float>(load_integer(args.positions, token))}};
  return make_vec4(
      [&](int i) { return static_cast<float>(load_integer(args.positions, i * args.tokens.size + token)); });
}

KILN_INLINE void rotate_vec4s(const RopeArguments& args, const Vec4& positions, const Rates& rates, const Vec4& factors,
                              Vec4 (&v)[2]) {
  KILN_UNROLL
  for (int i = 0; i < 4; i++) {
    const u32 list = rates.lists >> (2 * i) & 3U;
    const float position = list == 0   ? positions.at[0]
                           : list == 1 ? positions.at[1]
                           : list == 2 ? positions.at[2]
                                       : positions.at[3];
    const Precise rate = args.factors.length > 0 ? rates.of_pairs[i].over(factors.at[i]) : rates.of_pairs[i];
    if (args.neox) {
      rotate_pair(args, position, rate, v[0].at[i], v[1].at[i]);
    } else {
      rotate_pair(args, position, rate, v[i / 2].at[i % 2 * 2], v[i / 2].at[i % 2 * 2 + 1]);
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
    return make_vec4([&](int i) { return weight.length > 0 ? v.at[i] * scale * weights.at[i] : v.at[i] * scale; });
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
  squares = team_sum<0>(squares);
  return wanted ? rsqrtf(__fdividef(squares, x.length) + epsilon) : 1;
}

// Where a team's head belongs.
struct HeadPlace {
  int part;
  Row y;  // empty if it is not stored
};

// The head is written to destination(its y).
template <Access A, class Destination>
KILN_INLINE HeadPlace run_rope(const RopeArguments& args, const Destination& destination) {
  allow_next_kernel();
  // A team past the last head repeats it, for the norm's exchanges, and stores nothing.
  const u32 number = lesser<u32>(team_row(), args.rows - 1), step = args.heads.outer(number);
  const int head = args.heads.inner(number), token = args.tokens.inner(step), sequence = args.tokens.outer(step);
  const int part_number = (head >= args.parts[1].first_head) + (head >= args.parts[2].first_head);
  const auto& part = args.parts[part_number];
  const auto row = [&](const RopeArguments::Heads& heads, i64 place) {
    Row result = heads.first;
    result.data +=
        (head - part.first_head) * heads.head_stride + place * heads.token_stride + sequence * heads.sequence_stride;
    return result;
  };
  const Row x = row(part.x, token), weight = part.norm_weight;
  int pair = 4 * threadIdx.x;
  Rates rates(args.frequencies, pair);
#if KILN_PDL
  if (token == 0 && 4 * threadIdx.x < weight.length / 8) prefetch_line(weight.data + 32 * threadIdx.x * weight.step);
#endif
  wait_for_previous_kernel();

  // Everything that a thread of a usual head needs is asked for at once.
  Pairs<A> pairs(args, part, x, pair);
  const i64 listed = load_integer(part.cells, token);
  const Vec4 positions = positions_of(args, token);
  const float scale = args.any_norm ? inverse_rms<A>(x, part.normed, args.norm_epsilon) : 1;
  const i64 cell = part.cells.length > 0 ? listed : token;
  const bool stored = team_row() < args.rows && cell >= 0 && cell < part.cell_count;
  const Row y = until(row(part.y, cell), stored ? x.length : 0), to = destination(y);
  const auto write = [&](const HeadVec4<A>& at, const Vec4& vec4) {
    store<kAnyType<A>>(until(to, at.end), at.column, vec4);
  };

  while (true) {
    Vec4 vec4s[2] = {pairs.first.value(x, weight, scale), pairs.second.value(x, weight, scale)};
    if (part.rotate) rotate_vec4s(args, positions, rates, pairs.factors, vec4s);
    write(pairs.first, vec4s[0]);
    write(pairs.second, vec4s[1]);
    pair += 4 * blockDim.x;
    if (2 * pair >= part.dimensions) break;
    pairs = Pairs<A>(args, part, x, pair);
    rates = Rates(args.frequencies, pair);
  }

  // The columns before and after those that rotate.
  const int before = round_up(part.offset, 4), end = part.offset + part.dimensions;
#pragma unroll 1
  for (int i = 4 * threadIdx.x; i < before + x.length - end; i += 4 * blockDim.x) {
    HeadVec4<A> rest{i < before ? i : i - before + end, i < before ? part.offset : x.length};
    rest.fetch_from(x, weight);
    write(rest, rest.value(x, weight, scale));
  }
  return {part_number, y};
}

template <Access A>
__global__ void __launch_bounds__(kRowThreads, 2) rope(const RopeArguments args) {
  run_rope<A>(args, [](const Row& y) { return y; });
}

}  // namespace kiln::gpu::view
#endif
