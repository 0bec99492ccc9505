#include "ops/matmul/plan.hpp"

#include <algorithm>
#include <cmath>

#include "formats/weights.hpp"
#include "matmul/strided_arguments.cuh"
#include "ops/matmul/family.hpp"
#include "ops/matmul/transient.hpp"
#include "ops/matmul/tuning.hpp"
#include "target/features.hpp"

namespace kiln::ops {
namespace {

using text::cat;
using Kind = Method::Family;
using Math = Method::Math;
using Size = Bucket::Size;

constexpr std::array all_sizes{Size::one,    Size::few,     Size::tile16, Size::tile32,
                               Size::tile64, Size::tile128, Size::large};

/// GeForce cards, and their like, run int8 mma at up to four times their rate for f16 with f32 sums. Up to 16
/// tokens, memory bounds them either way, and f16 takes fewer instructions.
bool prefers_int8(const Profile& profile) {
  const int c = profile.capability;
  return c == 75 || (c > 80 && c < 90) || c >= 120;
}

bool may_be_narrow(Format format) { return format == Format::f32 || format == Format::f16 || format == Format::bf16; }

/// Collects the families' candidates, in the order in which they are asked for.
struct Candidates {
  const Bucket& bucket;
  const Profile& profile;
  std::vector<Method> methods{};

  /// Weights that are floats have no integer levels to multiply.
  void add(Kind family, std::initializer_list<Math> maths, std::optional<Size> size = {}) {
    Bucket asked = bucket;
    asked.size = size.value_or(bucket.size);
    for (const Math math : maths) {
      const bool in_floats = math == Math::f32 || Method{.math = math}.in_halves();
      if (in_floats || !quant::info_of(bucket.format).is_float())
        std::ranges::copy(family_of(family).methods(math, asked, profile), std::back_inserter(methods));
    }
  }

  void add_for_views() {
    // Small tiles need more shared memory than large ones, so those are their next rung.
    for (const Size size : {Size::tile32, Size::tile128}) {
      if (bucket.size > Size::few && bucket.size <= size) add(Kind::strided_tiles, {Math::f16, Math::f16_turing}, size);
    }
    add(Kind::strided_dots, {Math::f32});
  }

  void add_for_few_tokens() {
    const bool stays_f32 = bucket.format == Format::f32 && bucket.rounding == Rounding::none;
    if (bucket.narrow) add(Kind::narrow, {Math::f32});
    if (bucket.size == Size::one) add(Kind::vector, {Math::fixed, Math::fixed_turing, Math::fixed_dp4a});
    add(Kind::ring_stream, {stays_f32 ? Math::f32 : Math::f16});
    add(Kind::stream, {Math::f16, Math::f16_turing, Math::dp4a});
  }

  void add_for_many_tokens() {
    if (bucket.format == Format::mxfp4) add(Kind::tiled, {Math::fp4});
    add(Kind::warpgroup, {Math::f16});
    if (bucket.size == Size::tile16 && !bucket.experts) {
      add(Kind::ring_stream, {Math::f16});
      add(Kind::stream, {Math::f16, Math::f16_turing});
    }
    prefers_int8(profile) && bucket.size > Size::tile16
        ? add(Kind::tiled, {Math::int8, Math::f16, Math::int8_turing, Math::f16_turing})
        : add(Kind::tiled, {Math::f16, Math::int8, Math::f16_turing, Math::int8_turing});
    // Later GPUs have this mma too, but run it slowly.
    if (target::has_volta_mma(profile) && !quant::info_of(bucket.format).has_digits)
      add(Kind::tiled, {Math::f16_volta});
    add(Kind::tiled, {Math::dp4a});
    add(Kind::library, {Math::f16, Math::f32});
    add(Kind::tiled, {Math::f32});
  }
};

std::string why_unfit(const Method& method, const Bucket& bucket, const Profile& profile) {
  if (method.in_halves() && bucket.too_wide_for_f16) return "these weights differ too much in size for f16";
  if (method.rounding() > bucket.rounding) return "rounds x more coarsely than this product allows";
  return family_of(method.family).why_unfit(method, bucket, profile);
}

template <class T>
double tile_microseconds(const StridedShape& shape, int multiprocessors, double step) {
  const std::int64_t side = T::kSide;
  const auto tiles =
      static_cast<double>(gpu::ceil_div(shape.rows, side) * gpu::ceil_div(shape.vectors, side) * shape.matrices);
  const auto steps = static_cast<double>(gpu::ceil_div<std::int64_t>(shape.columns, T::kDepth) + 1);
  return std::ceil(tiles / (tuning::strided_tiles_per_multiprocessor * multiprocessors)) * steps * step;
}

std::string subject_of(const Bucket& bucket) {
  constexpr std::array vectors{"one vector", "few vectors", "some vectors", "many vectors"};
  if (bucket.strided) {
    return cat("a product of a ", name(bucket.format), " view and ",
               vectors.at(std::ranges::find(strided_sizes, bucket.size) - strided_sizes.begin()));
  }
  if (bucket.narrow) return cat(name(bucket.format), " matmul of few rows");
  return cat(name(bucket.format), " matmul of ", tokens_text(bucket.size), bucket.experts ? " an expert" : "");
}

}  // namespace

Size size_for(std::int64_t tokens) {
  for (const Size size : all_sizes) {
    if (Bucket{.size = size}.tokens() >= tokens) return size;
  }
  return Size::tile128;
}

std::size_t urgency_rank(Size size) {
  // A host warms up with a few tokens, and a chat's template alone makes a prompt of more than 16.
  constexpr std::array order{Size::few, Size::tile32, Size::one, Size::tile64, Size::tile128, Size::tile16};
  return std::ranges::find(order, size) - order.begin();
}

std::string_view tokens_text(Size size) {
  constexpr std::array texts{"1 token",         "2 to 8 tokens",      "9 to 16 tokens",
                             "17 to 32 tokens", "tiles of 64 tokens", "tiles of 128 tokens",
                             "large tiles"};
  return texts.at(static_cast<std::size_t>(size));
}

Bucket bucket_of(const MatmulProblem& problem, const Profile& profile, Rounding rounding, bool has_heads) {
  const WeightsShape& shape = problem.weights;
  Bucket bucket{.format = shape.format,
                .size = size_for(problem.tokens),
                .experts = problem.experts_used > 0,
                .rounding = rounding};
  const bool is_exact = rounding == Rounding::none && shape.format == Format::f32;
  if (bucket.experts) {
    // While few slots share an expert, each streams its own. Later, a tile holds most experts' slots at once.
    const std::int64_t slots = problem.tokens * problem.experts_used;
    const bool few = problem.tokens == 1 || static_cast<double>(slots) <=
                                                tuning::slots_per_expert_to_sort * static_cast<double>(shape.matrices);
    bucket.size = few ? Size::one : std::max(Size::tile16, size_for(slots * 3 / 2 / shape.matrices));
  } else if (may_be_narrow(shape.format) && !problem.gated && !has_heads && shape.rows <= tuning::most_narrow_rows &&
             problem.tokens <= (is_exact ? most_exact_stream_tokens : tuning::most_narrow_tokens)) {
    bucket.size = Size::few;
    bucket.narrow = true;
  } else if (is_exact && problem.tokens <= most_exact_stream_tokens) {
    // The tiles need a pass that packs x, which takes longer than the whole product of a router.
    bucket.size = std::min(bucket.size, Size::few);
  } else if (bucket.size == Size::tile128) {
    const quant::FormatInfo& format = quant::info_of(shape.format);
    const Extent extent = extent_of(problem, format);
    bucket.size = std::ranges::min({Size::tile128, Size::large, Size::tile64}, {}, [&](Size size) {
      const Method method = warpgroup_family().methods(Math::f16, {shape.format, size}, profile).front();
      return plan_tiles(method, format, extent, profile).microseconds;
    });
  }
  return bucket;
}

Bucket bucket_of(Format format, const StridedShape& shape, const Profile& profile, Rounding rounding) {
  using namespace gpu::view;
  Bucket bucket{.format = format, .size = shape.vectors == 1 ? Size::one : Size::few, .strided = true};
  // The tiles round x to f16, and the dot products do not.
  if (shape.vectors <= kDotVectors || rounding == Rounding::none) return bucket;
  const int multiprocessors = std::max(profile.multiprocessors, 1);
  const auto passes = static_cast<double>(gpu::ceil_div<std::int64_t>(shape.vectors, kDotVectors) * shape.matrices);
  const double dots = passes * static_cast<double>(shape.rows * shape.columns) /
                      (tuning::dot_weights_per_microsecond * multiprocessors);
  const double small = tile_microseconds<SmallTile>(shape, multiprocessors, tuning::small_tile_step);
  const double large = tile_microseconds<LargeTile>(shape, multiprocessors, tuning::large_tile_step);
  if (dots > std::min(small, large)) bucket.size = small < large ? Size::tile32 : Size::tile128;
  return bucket;
}

std::vector<Method> methods_for(const Bucket& bucket, const Profile& profile) {
  Candidates candidates{bucket, profile};
  if (bucket.strided) {
    candidates.add_for_views();
  } else {
    bucket.size <= Size::few ? candidates.add_for_few_tokens() : candidates.add_for_many_tokens();
    candidates.add(Kind::stream, {Math::f32});
    candidates.add(Kind::plain, {Math::f32});
  }
  return std::move(candidates.methods);
}

jit::Ladder ladder_for(const Bucket& bucket, const Profile& profile, const WeightsShape& shape) {
  jit::Ladder ladder{
      .subject = subject_of(bucket),
      .problem = problem_of(bucket, shape),
      .needs_record = bucket.too_wide_for_f16 || (bucket.rounding != Rounding::any && bucket.format != Format::f32),
      .key = bucket};
  const auto add_rungs = [&](const Expression& epilogue) {
    for (const Method& method : methods_for(bucket, profile)) {
      ladder.rungs.push_back(rung_of(method, quant::info_of(bucket.format), bucket.experts, epilogue));
      ladder.rungs.back().unfit = why_unfit(method, bucket, profile);
    }
  };
  if (!bucket.epilogue.functions.empty()) add_rungs(bucket.epilogue);
  add_rungs({});
  return ladder;
}

jit::Problem problem_of(const Bucket& bucket, const WeightsShape& shape) {
  if (bucket.strided) return {"views", {{"format", static_cast<int>(bucket.format)}}};
  jit::Problem problem = quant::recorded_problem(shape);
  if (bucket.too_wide_for_f16) problem.values["too_wide"] = 1;
  if (bucket.rounding != Rounding::any) problem.values["rounding"] = static_cast<int>(bucket.rounding);
  bucket.epilogue.record(problem, "epilogue");
  return problem;
}

std::vector<jit::Ladder> matmul_ladders(const Profile& profile, const WeightsShape& shape, const Bucket& kind) {
  const bool any_shape = shape.rows == 0 && shape.columns == 0;
  std::vector<jit::Ladder> ladders{quant::repack_ladder(shape)};
  if (any_shape || shape.matrices > 1) ladders.push_back(renumbering_ladder(shape));
  Bucket bucket = kind;
  bucket.format = shape.format;
  for (const Size size : all_sizes) {
    bucket.size = size;
    for (const bool experts : {false, true}) {
      bucket.experts = experts;
      const bool exists = !experts || (size != Size::few && size != Size::large);
      if (!exists || (!any_shape && experts != (shape.matrices > 1))) continue;
      ladders.push_back(ladder_for(bucket, profile, shape));
      if (!experts) ladders.back().turn = 1 + urgency_rank(size);  // after repacking
    }
  }
  if (may_be_narrow(shape.format) && (any_shape || shape.matrices == 1)) {
    Bucket narrow = bucket;
    narrow.size = Size::few, narrow.experts = false, narrow.narrow = true;
    ladders.emplace_back(ladder_for(narrow, profile, shape)).turn = 1;
  }
  // The llama.cpp backend keeps small products of f32 weights in f32.
  if (shape.format == Format::f32 && kind.rounding == Rounding::any) {
    bucket.rounding = Rounding::none;
    std::ranges::move(matmul_ladders(profile, shape, bucket), std::back_inserter(ladders));
  }
  return ladders;
}

std::vector<jit::Ladder> strided_ladders(const Profile& profile, Format format) {
  std::vector<jit::Ladder> ladders;
  ladders.reserve(strided_sizes.size());
  for (const Size size : strided_sizes)
    ladders.push_back(ladder_for({.format = format, .size = size, .strided = true}, profile, {}));
  return ladders;
}

}  // namespace kiln::ops
