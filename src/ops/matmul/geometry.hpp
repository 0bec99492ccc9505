// How one product is divided among blocks and warps. All of it is launch arguments, and a pure function of the sizes.
#pragma once

#include <cstdint>
#include <optional>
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

/// Of the rings of a block with so many warps: those that keep the memory busy.
int stages_in_flight(const quant::FormatInfo& format, int warps);

struct Extent {
  int tiles;
  int k_tiles;
  std::int64_t slots;
  int matrices;  ///< among which the slots are routed; 0 without experts
  bool normed = false;
  int summed = 1;  ///< experts that each of the slots stands for

  auto operator<=>(const Extent&) const = default;
};

Extent extent_of(const MatmulProblem& problem, const quant::FormatInfo& format);
Extent extent_of(const gpu::Product& product);

/// One of the products of a launch.
struct GroupShape {
  Method method;  ///< those of one launch have the same feed
  const quant::FormatInfo* format;
  Extent extent;
};

/// What meets in one launch.
enum class Sharing {
  blocks,  ///< each part has blocks of its own
  gated,   ///< two parts, a gate and its matrix, are in every block
  summed,  ///< so are all of a token's experts, of one part
};

/// Among the formats of a launch's kernel, which has one for each run of equal ones.
int format_number(std::span<const GroupShape> parts, std::size_t part);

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

/// Every division that fits, and the one with the lowest estimate. The parts have pieces of one size.
std::vector<StreamPlan> stream_plans(std::span<const GroupShape> parts, const Profile& profile);
StreamPlan plan_stream(std::span<const GroupShape> parts, const Profile& profile);

/// The shared memory with which a product of any size can be divided.
int least_stream_bytes(const Method& method, const quant::FormatInfo& format);

struct TilePlan {
  int blocks = 0;
  int whole_tiles = 0;
  int share = 1;
  bool splits = false;
  bool take_turns = false;
  bool one_tile_each = false;  ///< no block has parts of two
  int segment_k_tiles = 1;
  int pack_threads = 0;

  double microseconds = 0;  ///< an estimate, to choose by
};

/// With `share` k-tiles of the last wave to a block.
TilePlan plan_tiles(const Method& method, const quant::FormatInfo& format, const Extent& extent, const Profile& profile,
                    int share);
TilePlan plan_tiles(const Method& method, const quant::FormatInfo& format, const Extent& extent,
                    const Profile& profile);
/// The best that gives each block a part of one tile, if there is such a plan.
std::optional<TilePlan> plan_one_tile_each(const Method& method, const quant::FormatInfo& format, const Extent& extent,
                                           const Profile& profile);

/// The threads of a block that packs this many k-tiles of x.
int pack_threads(const quant::FormatInfo& format, int k_tiles);

/// With experts: the most batches, and the most packed positions, that any routing gives.
std::int64_t most_batches(const Extent& extent, int batch_tokens);
std::int64_t most_positions(const Extent& extent);

}  // namespace kiln::ops
