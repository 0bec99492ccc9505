// How one product is divided among blocks and warps. All of it is launch arguments, and a pure function of the sizes.
#pragma once

#include <cstdint>

#include "matmul/arguments.cuh"
#include "ops/matmul_method.hpp"

namespace kiln::ops {

struct Extent {
  int tiles;
  int spans;
  std::int64_t slots;
  int matrices;  ///< among which the slots are routed; 0 without experts

  auto operator<=>(const Extent&) const = default;
};

Extent extent_of(const MatmulProblem& problem, const FormatInfo& format);

struct StreamDivision {
  int splits;   ///< of k, among blocks
  int warps_n;  ///< a block's tiles
  int warps_k;
};

struct StreamPlan {
  StreamDivision division{};
  int groups = 0;  ///< of tiles
  gpu::StreamGeometry geometry{};
  int shared_bytes = 0;     ///< 0 if the division does not fit
  double microseconds = 0;  ///< an estimate, to choose by
};

StreamPlan plan_stream(const Method& method, const FormatInfo& format, const Extent& extent, const Profile& profile,
                       const StreamDivision& division);
StreamPlan plan_stream(const Method& method, const FormatInfo& format, const Extent& extent, const Profile& profile);

struct TilePlan {
  int blocks = 0;
  int whole_tiles = 0;
  int share = 1;
  bool splits = false;
  double microseconds = 0;  ///< an estimate, to choose by
};

/// With `share` spans of the last wave to a block.
TilePlan plan_tiles(const Method& method, const FormatInfo& format, const Extent& extent, const Profile& profile,
                    int share);
TilePlan plan_tiles(const Method& method, const FormatInfo& format, const Extent& extent, const Profile& profile);

/// With experts: the most batches, and the most packed positions, that any routing gives.
std::int64_t most_batches(const Extent& extent, int batch_tokens);
std::int64_t most_positions(const Extent& extent);

}  // namespace kiln::ops
