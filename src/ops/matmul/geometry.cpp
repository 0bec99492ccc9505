#include "ops/matmul/geometry.hpp"

#include <algorithm>

#include "ops/matmul/tuning.hpp"
#include "ops/scratch.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using gpu::StreamGeometry;
using std::int64_t;

constexpr int most_groups = 65535;
constexpr int most_stages = 8;

/// A profile that names only an architecture is planned as a large card of it.
int multiprocessors(const Profile& profile) { return profile.multiprocessors > 0 ? profile.multiprocessors : 132; }

int64_t active_matrices(const Extent& extent) { return std::min<int64_t>(extent.matrices, extent.slots); }

/// A block may wait for a later one of its group only where the GPU holds the partial groups of several kernels at
/// once.
bool may_take_turns(const Profile& profile) { return profile.multiprocessors >= 64; }

/// So much that a multiprocessor holds no more blocks than are meant to share it.
int least_bytes(const Method& method) {
  return tuning::multiprocessor_bytes / (method.stream_bytes > tuning::shared_ring_bytes ? 2 : 3);
}

/// As deep as is of use and fits.
template <class Layout>
Layout with_deepest_rings(Layout layout, int steps, int room) {
  for (Layout deeper = layout; ++deeper.rings.stages <= std::min(steps, most_stages) && deeper.bytes() <= room;)
    layout = deeper;
  return layout;
}

struct StreamDivision {
  int splits;   ///< of k, among blocks
  int tiles;    ///< of a block
  int warps_k;  ///< a power of two
};

/// Stages as much of x as leaves each warp one stage, then deepens the rings.
gpu::StreamLayout fit_stream(const Method& method, const quant::FormatInfo& format, int tokens, int k_tiles,
                             const StreamDivision& division) {
  const bool ring = method.family == Method::Family::ring_stream;
  gpu::StreamLayout layout{{format.strip.bytes(), division.tiles * division.warps_k, ring ? 1 : 0},
                           method.token_bytes(format),
                           tokens,
                           0,
                           ring && division.splits == 2};
  const int room = std::max(method.stream_bytes - layout.bytes(), 0) / (tokens * layout.token_bytes);
  layout.staged_k_tiles = room >= k_tiles ? k_tiles : room / division.warps_k * division.warps_k;
  return ring ? with_deepest_rings(layout, ceil_div(k_tiles, division.warps_k), method.stream_bytes) : layout;
}

StreamPlan divide_stream(const Method& method, const quant::FormatInfo& format, const Extent& extent,
                         const Profile& profile, const StreamDivision& division) {
  const auto [splits, tiles, warps_k] = division;
  const int tokens = extent.matrices > 0 ? 1 : static_cast<int>(std::min<int64_t>(extent.slots, method.shape.tokens));
  const int split_k_tiles = ceil_div(extent.k_tiles, splits);
  const int groups = ceil_div(extent.tiles, tiles);
  const int64_t products = ceil_div<int64_t>(extent.slots, tokens);
  const gpu::StreamLayout layout = fit_stream(method, format, tokens, split_k_tiles, division);
  const int64_t mail = layout.paired ? 0 : products * extent.tiles * (splits - 1) * gpu::kWarpSize * 16;
  if (layout.staged_k_tiles == 0 || warps_k > split_k_tiles || (splits - 1) * split_k_tiles >= extent.k_tiles ||
      groups > most_groups || mail > static_cast<int64_t>(Scratch::mailbox_bytes)) {
    return {};
  }

  const bool ring = method.family == Method::Family::ring_stream;
  const auto waves = static_cast<double>(ceil_div<int64_t>(products * groups * splits, multiprocessors(profile)));
  const double weight_bytes = 2.0 * format.strip.bytes() * tiles * split_k_tiles;
  const double x_bytes = 4.0 * tokens * split_k_tiles * format.strip.k_tile();
  const int steps = ceil_div(split_k_tiles, warps_k);
  const double stream =
      std::max({weight_bytes * tuning::memory_per_byte, steps * tuning::warp_step,
                steps * ceil_div(layout.rings.warps, 4) * tuning::scheduler_step * format.strip.k_tile() / 256});
  const double phases = ceil_div(split_k_tiles, layout.staged_k_tiles);
  const double exchange = splits == 1 ? 0 : (layout.paired ? tuning::pair_exchange : tuning::mail_exchange);
  return {.grid = Dim3(splits, groups, products),
          .block = Dim3(gpu::kWarpSize, warps_k, StreamGeometry::kWarps / warps_k),
          .geometry = {nullptr, tiles, split_k_tiles, layout.staged_k_tiles, layout.rings.stages,
                       tuning::stream_trigger_steps, layout.paired, may_take_turns(profile)},
          .shared_bytes = std::max(layout.bytes(), ring ? least_bytes(method) : 0),
          .microseconds = waves * (stream + x_bytes * tuning::staging_per_byte + phases * tuning::staging) + exchange +
                          tuning::idle_warp * (StreamGeometry::kWarps - layout.rings.warps)};
}

}  // namespace

Extent extent_of(const MatmulProblem& problem, const quant::FormatInfo& format) {
  const WeightsShape& shape = problem.weights;
  return {.tiles = static_cast<int>(ceil_div<int64_t>(shape.rows, problem.gated ? 8 : 16)),
          .k_tiles = static_cast<int>(ceil_div<int64_t>(shape.columns, format.strip.k_tile())),
          .slots = problem.tokens * std::max(problem.experts_used, 1),
          .matrices = problem.experts_used > 0 ? static_cast<int>(shape.matrices) : 0};
}

Extent extent_of(const gpu::Product& p) { return {p.tiles, p.k_tiles, p.slots, p.experts != nullptr ? p.matrices : 0}; }

std::vector<StreamPlan> stream_plans(const Method& method, const quant::FormatInfo& format, const Extent& extent,
                                     const Profile& profile) {
  std::vector<StreamPlan> plans;
  for (int splits = 1; splits <= StreamGeometry::kMostSplits; ++splits) {
    for (int warps_k = 1; warps_k <= StreamGeometry::kWarps; warps_k *= 2) {
      for (int tiles = 1; tiles * warps_k <= StreamGeometry::kWarps; ++tiles) {
        const StreamPlan plan = divide_stream(method, format, extent, profile, {splits, tiles, warps_k});
        if (plan.shared_bytes > 0) plans.push_back(plan);
      }
    }
  }
  return plans;
}

StreamPlan plan_stream(const Method& method, const quant::FormatInfo& format, const Extent& extent,
                       const Profile& profile) {
  const std::vector<StreamPlan> plans = stream_plans(method, format, extent, profile);
  return plans.empty() ? StreamPlan{} : std::ranges::min(plans, {}, &StreamPlan::microseconds);
}

VectorPlan plan_vector(const Method& method, const quant::FormatInfo& format, std::span<const Extent> parts,
                       const VectorDivision& division) {
  const auto [tiles, warps_k, warps_n] = division;
  const int steps = ceil_div(tiles, warps_n) * ceil_div(parts[0].k_tiles, warps_k);
  const gpu::VectorLayout least{{format.strip.bytes(), warps_k * warps_n, 1}, format.strip.piece, warps_k, tiles};
  if (least.bytes() > method.stream_bytes || warps_k > parts[0].k_tiles) return {};
  const gpu::VectorLayout layout = with_deepest_rings(least, steps, method.stream_bytes);
  gpu::VectorGeometry geometry{{}, tiles, layout.rings.stages, tuning::vector_trigger_steps};
  int blocks = 0;
  for (std::size_t i = 0; i < std::size(geometry.shares); ++i) {
    const int groups = i < parts.size() ? ceil_div(parts[i].tiles, tiles) : 0;
    geometry.shares[i] = {blocks, groups, groups > 0 ? ceil_div(parts[i].tiles, groups) : 0};
    blocks += groups;
  }
  return {.grid = Dim3(blocks, parts[0].slots),
          .block = Dim3(gpu::kWarpSize, warps_k, warps_n),
          .geometry = geometry,
          .shared_bytes = std::max(layout.bytes(), least_bytes(method))};
}

VectorPlan plan_vector(const Method& method, const quant::FormatInfo& format, std::span<const Extent> parts,
                       const Profile& profile) {
  const auto waves = [&](int tiles) {
    int64_t blocks = 0;
    for (const Extent& part : parts) blocks += part.slots * ceil_div(part.tiles, tiles);
    return ceil_div<int64_t>(blocks, multiprocessors(profile));
  };
  // The fewest waves, of blocks that are all as long: a short one's successor would start early and hinder the others.
  int tiles = tuning::vector_tiles;
  while (tiles > 1 && waves(tiles - 1) == waves(tiles)) --tiles;
  // Long streams keep the memory busier with two blocks on each multiprocessor.
  if (waves(tiles) == 1 && tiles > 1 &&
      2 * tiles * parts[0].k_tiles * format.strip.bytes() > tuning::vector_long_stream)
    tiles = ceil_div(tiles, 2);
  const int warps_k = ceil_div(parts[0].k_tiles, ceil_div(parts[0].k_tiles, StreamGeometry::kWarps));
  return plan_vector(method, format, parts, {tiles, warps_k, std::min(StreamGeometry::kWarps / warps_k, tiles)});
}

TilePlan plan_tiles(const Method& method, const quant::FormatInfo& format, const Extent& extent, const Profile& profile,
                    int share) {
  const gpu::TileShape& shape = method.shape;
  const auto room = static_cast<int>(Scratch::mailbox_bytes / shape.partial_bytes());
  const int resident = std::min(multiprocessors(profile) * method.blocks_per_sm, room);
  const int64_t batches =
      extent.matrices > 0 ? most_batches(extent, shape.tokens) : ceil_div<int64_t>(extent.slots, shape.tokens);
  const int64_t tiles = batches * ceil_div(extent.tiles, shape.panel_tiles());
  // An expert's tiles are never split: where a slot lands among them varies, and its last bits would vary too.
  const int64_t rest = tiles % resident;
  share = extent.matrices > 0
              ? extent.k_tiles
              : std::clamp(share, std::max(1, static_cast<int>(ceil_div<int64_t>(rest * extent.k_tiles, resident))),
                           extent.k_tiles);

  const double large_cost = format.is_float() ? tuning::large_float_tile_cost : tuning::large_tile_cost;
  const double per_token = tuning::tile_k_tile_per_token * (shape.row_tiles * shape.tokens > 128 ? large_cost : 1);
  const double tensor = format.strip.k_tile() / 256.0 *
                        std::max(shape.tokens * per_token, tuning::tile_k_tile_decode + shape.tokens * per_token / 4);
  const auto k_tile_shared_by = [&](int64_t readers) {
    const double memory = 2 * format.strip.bytes() * tuning::memory_per_byte / static_cast<double>(readers);
    return shape.panel_tiles() * method.blocks_per_sm * std::max(tensor, memory);
  };
  // A panel's batches read it from memory once, if they move in step.
  const double k_tile = k_tile_shared_by(batches),
               last_k_tile = k_tile_shared_by(extent.k_tiles % share == 0 ? batches : 1);
  const double tile_traffic = shape.partial_bytes() * tuning::l2_per_byte;
  const int64_t waves = tiles / resident;
  TilePlan plan{.blocks = waves > 0 ? resident : static_cast<int>(ceil_div<int64_t>(rest * extent.k_tiles, share)),
                .whole_tiles = static_cast<int>(tiles - rest),
                .share = share,
                .splits = rest > 0 && share < extent.k_tiles,
                .microseconds = static_cast<double>(waves) * (extent.k_tiles * k_tile + tile_traffic)};
  if (rest > 0) plan.microseconds += share * last_k_tile + tile_traffic;
  plan.take_turns = plan.splits && extent.k_tiles % share == 0 && may_take_turns(profile);
  if (plan.splits)
    plan.microseconds +=
        tuning::mail_exchange + (plan.take_turns ? 1 : ceil_div(extent.k_tiles, share) + 1) * tile_traffic;
  plan.segment_k_tiles = waves == 0 && extent.k_tiles % share == 0 ? share : extent.k_tiles;
  plan.pack_threads = pack_threads(format, plan.segment_k_tiles);
  return plan;
}

TilePlan plan_tiles(const Method& method, const quant::FormatInfo& format, const Extent& extent,
                    const Profile& profile) {
  constexpr int most_parts = 16;
  TilePlan best = plan_tiles(method, format, extent, profile, extent.k_tiles);
  for (int parts = 2; parts <= most_parts; ++parts) {
    const TilePlan plan = plan_tiles(method, format, extent, profile, ceil_div(extent.k_tiles, parts));
    if (plan.microseconds < best.microseconds) best = plan;
  }
  return best;
}

int pack_threads(const quant::FormatInfo& format, int k_tiles) {
  const int lanes = ceil_div(k_tiles, gpu::kPackItems) * format.strip.piece / 4;
  return gpu::round_up(ceil_div(lanes, ceil_div(lanes, gpu::kMostPackThreads)), gpu::kWarpSize);
}

int64_t most_batches(const Extent& extent, int batch_tokens) {
  return extent.slots / batch_tokens + active_matrices(extent);
}
int64_t most_positions(const Extent& extent) {
  return gpu::round_up<int64_t>(extent.slots + 7 * active_matrices(extent), 8);
}

}  // namespace kiln::ops
