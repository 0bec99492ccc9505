#include "ops/strided_plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/layer_kernels.hpp"
#include "platform/text.hpp"
#include "strided/arguments.cuh"

namespace kiln::ops {
namespace {

using namespace gpu::view;
using gpu::ceil_div;
using text::cat;

// From `bench_layers products`, on Hopper. Only their ratios matter.
constexpr double kDotWeightsPerMicrosecond = 12e3;  // on one SM
constexpr double kSmallStepMicroseconds = 1.2;
constexpr double kLargeStepMicroseconds = 0.8;
constexpr int kTilesPerMultiprocessor = 2;
constexpr std::int64_t kThreadsWanted = 64 << 10;

enum class Method { large_tiles, small_tiles, block_dots, warp_dots };

struct Way {
  const char* name;
  Method method;
  bool mma_k16 = false;
};

// Small tiles need more shared memory than large ones, so those are their next rung.
constexpr Way kWays[] = {
    {"small mma tiles", Method::small_tiles, true}, {"small mma tiles (k8)", Method::small_tiles},
    {"large mma tiles", Method::large_tiles, true}, {"large mma tiles (k8)", Method::large_tiles},
    {"dot products", Method::block_dots},           {"portable dot products", Method::warp_dots},
};

std::span<const Way> ways_from(StridedKernel top) {
  return std::span(kWays).subspan(top == StridedKernel::small_tiles ? 0 : top == StridedKernel::large_tiles ? 2 : 4);
}

int dot_vectors(StridedKernel top) { return top == StridedKernel::one_vector ? 1 : kDotVectors; }

Candidate candidate_for(const Way& way, Format format, StridedKernel top) {
  Candidate kernel;
  if (way.method == Method::small_tiles || way.method == Method::large_tiles) {
    const bool small = way.method == Method::small_tiles;
    kernel = format_kernel("strided/tiles.cuh", "strided_tiles", format, small ? ", SmallTile" : ", LargeTile");
    kernel.shared_bytes = small ? sizeof(SmallTile::Shared) : sizeof(LargeTile::Shared);
    kernel.needs = {Feature::mma_k8};
    if (way.mma_k16) kernel.needs.push_back(Feature::mma_k16);
  } else {
    kernel = format_kernel("strided/dots.cuh", "strided_dots", format, cat(", ", dot_vectors(top)));
    kernel.shared_bytes = way.method == Method::block_dots ? sizeof(DotShared) : 0;
  }
  kernel.threads = kProductThreads;
  return kernel;
}

template <class T>
double tile_microseconds(const StridedShape& shape, int multiprocessors, double step) {
  const std::int64_t side = T::kSide;
  const auto tiles = static_cast<double>(ceil_div(shape.rows, side) * ceil_div(shape.vectors, side) * shape.matrices);
  const auto steps = static_cast<double>(ceil_div<std::int64_t>(shape.columns, T::kDepth) + 1);
  return std::ceil(tiles / (kTilesPerMultiprocessor * multiprocessors)) * steps * step;
}

/// Enough lanes that a row is read in long runs and the GPU is full, and no more, as each doubling is an exchange.
unsigned dot_team(const StridedShape& shape, int vectors, int most) {
  const std::int64_t runs = ceil_div<std::int64_t>(shape.columns, kRunLength);
  const std::int64_t teams =
      ceil_div<std::int64_t>(shape.rows, kDotRows) * shape.matrices * ceil_div<std::int64_t>(shape.vectors, vectors);
  const std::int64_t wanted = std::max(std::clamp<std::int64_t>(runs / 4, 4, gpu::kWarpSize), kThreadsWanted / teams);
  return std::bit_ceil(static_cast<unsigned>(std::min<std::int64_t>({wanted, runs, most})));
}

}  // namespace

StridedKernel fastest_kernel(const Profile& profile, const StridedShape& shape) {
  if (shape.vectors == 1) return StridedKernel::one_vector;
  if (shape.vectors <= kDotVectors) return StridedKernel::few_vectors;
  const int multiprocessors = std::max(profile.multiprocessors, 1);
  const auto passes = static_cast<double>(ceil_div<std::int64_t>(shape.vectors, kDotVectors) * shape.matrices);
  const double dots =
      passes * static_cast<double>(shape.rows * shape.columns) / (kDotWeightsPerMicrosecond * multiprocessors);
  const double small = tile_microseconds<SmallTile>(shape, multiprocessors, kSmallStepMicroseconds);
  const double large = tile_microseconds<LargeTile>(shape, multiprocessors, kLargeStepMicroseconds);
  if (dots <= std::min(small, large)) return StridedKernel::few_vectors;
  return small < large ? StridedKernel::small_tiles : StridedKernel::large_tiles;
}

jit::Ladder strided_ladder(Format format, StridedKernel top) {
  constexpr const char* kSubjects[] = {"one vector", "few vectors", "some vectors", "many vectors"};
  jit::Ladder ladder{.subject = cat("a product of a ", name(format), " view and ", kSubjects[static_cast<int>(top)]),
                     .problem = view_problem(format)};
  for (const Way& way : ways_from(top)) {
    ladder.rungs.push_back({.name = way.name, .kernels = {candidate_for(way, format, top)}});
  }
  return ladder;
}

StridedBlock strided_block(StridedKernel top, std::size_t rung, const StridedShape& shape) {
  const Method method = ways_from(top)[rung].method;
  if (method == Method::small_tiles) return {kProductThreads, SmallTile::kSide, SmallTile::kSide};
  if (method == Method::large_tiles) return {kProductThreads, LargeTile::kSide, LargeTile::kSide};
  const unsigned team =
      dot_team(shape, dot_vectors(top), method == Method::block_dots ? kProductThreads : gpu::kWarpSize);
  const unsigned teams = team > gpu::kWarpSize ? 1 : kProductThreads / 2 / team;
  return {{team, teams}, static_cast<int>(teams) * kDotRows, dot_vectors(top)};
}

}  // namespace kiln::ops
