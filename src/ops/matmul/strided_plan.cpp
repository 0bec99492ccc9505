#include "ops/matmul/strided_plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "matmul/strided_arguments.cuh"
#include "ops/general.hpp"
#include "ops/tensor.hpp"
#include "platform/text.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using text::cat;

// From `bench_layers products`, on Hopper. Only their ratios matter.
constexpr double kDotWeightsPerMicrosecond = 12e3;  // on one SM
constexpr double kSmallStepMicroseconds = 1.2;
constexpr double kLargeStepMicroseconds = 0.8;
constexpr int kTilesPerMultiprocessor = 2;
constexpr std::int64_t kThreadsWanted = 64 << 10;

enum class Scheme { large_tiles, small_tiles, block_dots, warp_dots };

struct Way {
  const char* name;
  Scheme scheme;
  bool mma_k16 = false;
};

// Small tiles need more shared memory than large ones, so those are their next rung.
constexpr Way kWays[] = {
    {"small mma tiles", Scheme::small_tiles, true}, {"small mma tiles (k8)", Scheme::small_tiles},
    {"large mma tiles", Scheme::large_tiles, true}, {"large mma tiles (k8)", Scheme::large_tiles},
    {"dot products", Scheme::block_dots},           {"portable dot products", Scheme::warp_dots},
};

std::span<const Way> ways_from(StridedKernel top) {
  return std::span(kWays).subspan(top == StridedKernel::small_tiles ? 0 : top == StridedKernel::large_tiles ? 2 : 4);
}

int dot_vectors(StridedKernel top) { return top == StridedKernel::one_vector ? 1 : view::kDotVectors; }

Candidate candidate_for(const Way& way, Format format, StridedKernel top) {
  Candidate kernel;
  if (way.scheme == Scheme::small_tiles || way.scheme == Scheme::large_tiles) {
    const bool small = way.scheme == Scheme::small_tiles;
    kernel = format_kernel("matmul/strided_tiles.cuh", "strided_tiles", format, small ? ", SmallTile" : ", LargeTile");
    kernel.shared_bytes = small ? sizeof(view::SmallTile::Shared) : sizeof(view::LargeTile::Shared);
    kernel.needs = {Feature::mma_k8};
    if (way.mma_k16) kernel.needs.push_back(Feature::mma_k16);
  } else {
    kernel = format_kernel("matmul/strided_dots.cuh", "strided_dots", format, cat(", ", dot_vectors(top)));
    kernel.shared_bytes = way.scheme == Scheme::block_dots ? sizeof(view::DotShared) : 0;
  }
  kernel.threads = view::kProductThreads;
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
  const std::int64_t runs = ceil_div<std::int64_t>(shape.columns, view::kRunLength);
  const std::int64_t teams = ceil_div<std::int64_t>(shape.rows, view::kDotRows) * shape.matrices *
                             ceil_div<std::int64_t>(shape.vectors, vectors);
  const std::int64_t wanted = std::max(std::clamp<std::int64_t>(runs / 4, 4, gpu::kWarpSize), kThreadsWanted / teams);
  return std::bit_ceil(static_cast<unsigned>(std::min<std::int64_t>({wanted, runs, most})));
}

}  // namespace

StridedKernel fastest_kernel(const Profile& profile, const StridedShape& shape) {
  if (shape.vectors == 1) return StridedKernel::one_vector;
  if (shape.vectors <= view::kDotVectors) return StridedKernel::few_vectors;
  const int multiprocessors = std::max(profile.multiprocessors, 1);
  const auto passes = static_cast<double>(ceil_div<std::int64_t>(shape.vectors, view::kDotVectors) * shape.matrices);
  const double dots =
      passes * static_cast<double>(shape.rows * shape.columns) / (kDotWeightsPerMicrosecond * multiprocessors);
  const double small = tile_microseconds<view::SmallTile>(shape, multiprocessors, kSmallStepMicroseconds);
  const double large = tile_microseconds<view::LargeTile>(shape, multiprocessors, kLargeStepMicroseconds);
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
  const Scheme scheme = ways_from(top)[rung].scheme;
  if (scheme == Scheme::small_tiles) return {view::kProductThreads, view::SmallTile::kSide, view::SmallTile::kSide};
  if (scheme == Scheme::large_tiles) return {view::kProductThreads, view::LargeTile::kSide, view::LargeTile::kSide};
  const unsigned team =
      dot_team(shape, dot_vectors(top), scheme == Scheme::block_dots ? view::kProductThreads : gpu::kWarpSize);
  const unsigned teams = team > gpu::kWarpSize ? 1 : view::kProductThreads / 2 / team;
  return {{team, teams}, static_cast<int>(teams) * view::kDotRows, dot_vectors(top)};
}

}  // namespace kiln::ops
