// How one product is divided among blocks and warps. All of it is launch arguments, and a pure function of the sizes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "matmul/arguments.cuh"
#include "ops/matmul/method.hpp"

namespace kiln::ops {

/// With f32 arithmetic, one launch of the few-token kernel takes this many tokens, in groups.
inline constexpr int most_exact_stream_tokens = 128;

/// A profile that names only an architecture is planned as a large card of it.
inline int multiprocessors(const Profile& profile) {
  return profile.multiprocessors > 0 ? profile.multiprocessors : 132;
}

/// Of a streaming warp's ring.
int most_stages(const Method& method);

struct Extent {
  int tiles;
  int k_tiles;
  std::int64_t slots;
  int matrices;  ///< among which the slots are routed; 0 without experts

  auto operator<=>(const Extent&) const = default;
};

Extent extent_of(const MatmulProblem& problem, const quant::FormatInfo& format);
Extent extent_of(const gpu::Product& product);

struct StridedShape {
  std::int64_t rows, columns;
  std::int64_t vectors;  ///< that meet one matrix
  std::int64_t matrices;
};

inline StridedShape strided_shape(const Tensor& a, const Tensor& x) {
  const std::int64_t matrices = a.sizes[2] * a.sizes[3];
  return {a.sizes[1], a.sizes[0], x.sizes[1] * x.sizes[2] * x.sizes[3] / matrices, matrices};
}

struct StreamPlan {
  Dim3 grid{};
  Dim3 block{};
  gpu::StreamGeometry geometry{};
  int shared_bytes = 0;     ///< 0 if the division does not fit
  double microseconds = 0;  ///< an estimate, to choose by
};

/// Every division that fits, and the one with the lowest estimate.
std::vector<StreamPlan> stream_plans(const Method& method, const quant::FormatInfo& format, const Extent& extent,
                                     const Profile& profile);
StreamPlan plan_stream(const Method& method, const quant::FormatInfo& format, const Extent& extent,
                       const Profile& profile);

struct TilePlan {
  int blocks = 0;
  int whole_tiles = 0;
  int share = 1;
  bool splits = false;
  bool take_turns = false;
  int segment_k_tiles = 1;
  int pack_threads = 0;

  double microseconds = 0;  ///< an estimate, to choose by
};

/// With `share` k-tiles of the last wave to a block.
TilePlan plan_tiles(const Method& method, const quant::FormatInfo& format, const Extent& extent, const Profile& profile,
                    int share);
TilePlan plan_tiles(const Method& method, const quant::FormatInfo& format, const Extent& extent,
                    const Profile& profile);

/// The threads of a block that packs this many k-tiles of x.
int pack_threads(const quant::FormatInfo& format, int k_tiles);

/// With experts: the most batches, and the most packed positions, that any routing gives.
std::int64_t most_batches(const Extent& extent, int batch_tokens);
std::int64_t most_positions(const Extent& extent);

}  // namespace kiln::ops
