#include "ops/matmul/plan.hpp"

#include <algorithm>

#include "formats/weights.hpp"
#include "matmul/arguments.cuh"
#include "ops/catalogue.hpp"
#include "ops/matmul/geometry.hpp"
#include "ops/matmul/tuning.hpp"
#include "platform/text.hpp"

namespace kiln::ops {
namespace {

using text::cat;
using Family = Method::Family;
using Math = Method::Math;
using Size = Bucket::Size;

constexpr std::array<int, 7> bucket_tokens{1, gpu::StreamGeometry::kMostTokens, 16, 32, 64, 128, 128};
int tokens_of(Size size) { return bucket_tokens.at(static_cast<std::size_t>(size)); }

/// GeForce cards, and their like, run int8 mma at up to four times their rate for f16 with f32 sums.
bool prefers_int8(const Profile& profile) {
  const int c = profile.capability;
  return c == 75 || (c > 80 && c < 90) || c >= 120;
}

Method stream_method(Family family, Math math, int tokens, const quant::FormatInfo& format, const Profile& profile) {
  Method method{.family = family,
                .math = math,
                .shape = {.tokens = tokens, .warps = 0, .row_tiles = 1, .x_stages = 0, .w_stages = 0}};
  if (method.in_halves()) method.shape.tokens = gpu::StreamGeometry::kMostTokens;
  const gpu::StreamLayout least{{format.strip.bytes(), gpu::StreamGeometry::kWarps, 0},
                                method.token_bytes(format),
                                method.shape.tokens,
                                1,
                                false};
  const bool shares = family == Family::vector || format.coding == gpu::Coding::e2m1;
  method.stream_bytes = shares ? tuning::shared_ring_bytes : tuning::sole_ring_bytes;
  if (family == Family::stream)
    method.stream_bytes = std::clamp(profile.smpbo, least.bytes(), tuning::direct_stream_bytes);
  return method;
}

/// With the deepest rings that are of use and fit.
Method warpgroup_method(Size size, const quant::FormatInfo& format, const Profile& profile) {
  const auto& tuned =
      size == Size::large && format.strip.high_bits > 0
          ? tuning::wide_tile
          : tuning::warpgroup_tiles.at(static_cast<std::size_t>(size) - static_cast<std::size_t>(Size::tile16));
  Method method{.family = Family::warpgroup, .math = Math::f16, .shape = tuned.shape, .group_steps = tuned.group_steps};
  if (format.strip.high_bits == 2) method.group_steps = 2;  // for registers
  gpu::TileShape& shape = method.shape;
  while (method.shared_bytes(format) > profile.smpbo && (shape.w_stages > 2 || shape.x_stages > 3)) {
    --(shape.w_stages > 2 ? shape.w_stages : shape.x_stages);
  }
  return method;
}

/// The largest tile first.
void add_tiled(std::vector<Method>& methods, Math math, int tokens) {
  for (const tuning::TiledTile& tuned : tuning::tiled_tiles) {
    const bool kind = tuned.math == math || (tuned.math == Math::f16 && math == Math::f16_turing) ||
                      (tuned.math == Math::int8 && (math == Math::int8_turing || math == Math::fp4));
    if (kind && tuned.shape.tokens <= tokens) {
      methods.push_back(
          {.family = Family::tiled, .math = math, .shape = tuned.shape, .blocks_per_sm = tuned.blocks_per_sm});
    }
  }
}

std::string why_unfit(const Method& method, const Bucket& bucket, const Profile& profile) {
  if (method.in_halves() && bucket.too_wide_for_f16) return "these weights differ too much in size for f16";
  if (method.rounding() > bucket.rounding) return "rounds x more coarsely than this product allows";
  if (method.family < Family::stream && profile.capability >= 120) {
    return "is meant for multiprocessors with 228 KiB of shared memory";
  }
  if (method.family == Family::library && bucket.rounding == Rounding::none)
    return "is not worth loading for the few products that stay in f32";
  if (method.family == Family::library && bucket.experts) return "cannot follow a routing that is on the device";
  if (method.family == Family::library && method.in_halves() && profile.capability < 70) {
    return "is slower than f32 without tensor cores";
  }
  return {};
}

Size size_for(std::int64_t tokens) {
  const auto* found = std::ranges::lower_bound(bucket_tokens, std::min<std::int64_t>(tokens, bucket_tokens.back()));
  return static_cast<Size>(found - bucket_tokens.begin());
}

}  // namespace

Bucket bucket_of(const MatmulProblem& problem, const Profile& profile) {
  const WeightsShape& shape = problem.weights;
  Bucket bucket{.format = shape.format, .size = size_for(problem.tokens), .experts = problem.experts_used > 0};
  if (bucket.experts) {
    // While few slots share an expert, each streams its own. Later, a tile holds most experts' slots at once.
    const std::int64_t slots = problem.tokens * problem.experts_used;
    const bool few = problem.tokens == 1 || static_cast<double>(slots) <=
                                                tuning::slots_per_expert_to_sort * static_cast<double>(shape.matrices);
    bucket.size = few ? Size::one : std::max(Size::tile16, size_for(slots * 3 / 2 / shape.matrices));
  } else if (bucket.size == Size::one && quant::info_of(shape.format).coding == gpu::Coding::e2m1) {
    // Each block of the one-token kernel converts all of x, for which decoding these formats leaves no time.
    if (shape.columns >= tuning::long_row && shape.rows <= shape.columns) bucket.size = Size::few;
  } else if (bucket.size == Size::tile128) {
    const quant::FormatInfo& format = quant::info_of(shape.format);
    const Extent extent = extent_of(problem, format);
    bucket.size = std::ranges::min({Size::tile128, Size::large, Size::tile64}, {}, [&](Size size) {
      return plan_tiles(warpgroup_method(size, format, profile), format, extent, profile).microseconds;
    });
  }
  return bucket;
}

std::vector<Method> methods_for(const Bucket& bucket, const Profile& profile) {
  const quant::FormatInfo& format = quant::info_of(bucket.format);
  const bool quantised = !format.is_float();
  const int tokens = tokens_of(bucket.size);
  const gpu::TileShape eight_warps{.tokens = 1, .warps = 8, .row_tiles = 1, .x_stages = 0, .w_stages = 0};
  std::vector<Method> methods;

  if (bucket.size <= Size::few) {
    if (quantised && tokens == 1)
      methods.push_back(stream_method(Family::vector, Math::fixed, tokens, format, profile));
    const bool stays_f32 = bucket.format == Format::f32 && bucket.rounding == Rounding::none;
    methods.push_back(stream_method(Family::ring_stream, stays_f32 ? Math::f32 : Math::f16, tokens, format, profile));
    for (const Math math : {Math::f16, Math::f16_turing, Math::dp4a}) {
      if (quantised || math != Math::dp4a)
        methods.push_back(stream_method(Family::stream, math, tokens, format, profile));
    }
  } else {
    if (bucket.format == Format::mxfp4) add_tiled(methods, Math::fp4, tokens);
    methods.push_back(warpgroup_method(bucket.size, format, profile));
    for (auto order : {std::array{Math::f16, Math::int8}, std::array{Math::f16_turing, Math::int8_turing}}) {
      if (prefers_int8(profile)) std::ranges::reverse(order);
      for (const Math math : order) {
        if (quantised || math == Math::f16 || math == Math::f16_turing) add_tiled(methods, math, tokens);
      }
    }
    if (quantised) add_tiled(methods, Math::dp4a, tokens);
    for (const Math math : {Math::f16, Math::f32})
      methods.push_back({.family = Family::library, .math = math, .shape = eight_warps});
    add_tiled(methods, Math::f32, tokens);
  }
  methods.push_back(stream_method(Family::stream, Math::f32,
                                  bucket.experts ? 1 : std::min(tokens, tokens_of(Size::few)), format, profile));
  methods.push_back({.family = Family::plain, .shape = eight_warps});
  return methods;
}

jit::Ladder ladder_for(const Bucket& bucket, const Profile& profile, const WeightsShape& shape) {
  const quant::FormatInfo& format = quant::info_of(bucket.format);
  constexpr std::array sizes{"1 token",         "2 to 8 tokens",      "9 to 16 tokens",
                             "17 to 32 tokens", "tiles of 64 tokens", "tiles of 128 tokens",
                             "large tiles"};
  jit::Ladder ladder{
      .subject = cat(format.name, " matmul of ", sizes.at(static_cast<std::size_t>(bucket.size)),
                     bucket.experts ? " an expert" : ""),
      .problem = quant::recorded_problem(shape),
      .needs_record = bucket.too_wide_for_f16 || (bucket.rounding != Rounding::any && bucket.format != Format::f32)};
  if (bucket.too_wide_for_f16) ladder.problem.values["too_wide"] = 1;
  if (bucket.rounding != Rounding::any) ladder.problem.values["rounding"] = static_cast<int>(bucket.rounding);
  for (const Method& method : methods_for(bucket, profile)) {
    ladder.rungs.push_back(rung_of(method, format, bucket.experts));
    ladder.rungs.back().unfit = why_unfit(method, bucket, profile);
  }
  return ladder;
}

std::vector<jit::Ladder> matmul_ladders(const Profile& profile, const WeightsShape& shape, bool too_wide_for_f16,
                                        Rounding rounding) {
  const bool any_shape = shape.rows == 0 && shape.columns == 0;
  std::vector<jit::Ladder> ladders{quant::repack_ladder(shape)};
  for (std::size_t index = 0; index < bucket_tokens.size(); ++index) {
    const auto size = static_cast<Size>(index);
    if (any_shape || shape.matrices == 1)
      ladders.push_back(ladder_for({shape.format, size, false, too_wide_for_f16, rounding}, profile, shape));
    if ((any_shape || shape.matrices > 1) && size != Size::few && size != Size::large) {
      ladders.push_back(ladder_for({shape.format, size, true, too_wide_for_f16, rounding}, profile, shape));
    }
  }
  // The llama.cpp backend keeps small products of f32 weights in f32.
  if (shape.format == Format::f32 && rounding == Rounding::any)
    std::ranges::move(matmul_ladders(profile, shape, too_wide_for_f16, Rounding::none), std::back_inserter(ladders));
  return ladders;
}

}  // namespace kiln::ops
