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

int64_t active_matrices(const Extent& extent) { return std::min<int64_t>(extent.matrices, extent.slots); }

/// A block may wait for a later one of its group only where the GPU holds the partial groups of several kernels at
/// once.
bool may_take_turns(const Profile& profile) { return profile.multiprocessors >= 64; }

/// As deep as is of use and fits.
gpu::StreamLayout with_deepest_rings(gpu::StreamLayout layout, int steps, const Method& method) {
  const int stages = std::min(steps, most_stages(method)), room = method.stream_bytes;
  for (gpu::StreamLayout deeper = layout; ++deeper.rings.stages <= stages && deeper.bytes() <= room;) layout = deeper;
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
  gpu::StreamLayout layout{
      {format.strip.bytes(), division.tiles * division.warps_k, ring ? 1 : 0, method.codebook_bytes(format)},
      method.token_bytes(format),
      tokens,
      0,
      method.feed == Method::Feed::bulk && division.splits == 2};
  const int room = std::max(method.stream_bytes - layout.bytes(), 0) / (tokens * layout.token_bytes);
  layout.staged_k_tiles = room >= k_tiles ? k_tiles : room / division.warps_k * division.warps_k;
  return ring ? with_deepest_rings(layout, ceil_div(k_tiles, division.warps_k), method) : layout;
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

  const bool bulk = method.feed == Method::Feed::bulk;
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
          .shared_bytes = std::max(layout.bytes(), bulk ? tuning::least_ring_bytes(method.stream_bytes) : 0),
          .microseconds = waves * (stream + x_bytes * tuning::staging_per_byte + phases * tuning::staging) + exchange +
                          tuning::idle_warp * (StreamGeometry::kWarps - layout.rings.warps)};
}

}  // namespace

int most_stages(const Method& method) {
  using enum Method::Feed;
  return method.feed == bulk ? tuning::most_ring_stages : method.feed == copies ? gpu::RingLayout::kMostCopyStages : 0;
}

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
