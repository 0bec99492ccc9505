#include "ops/matmul/geometry.hpp"

#include <algorithm>
#include <utility>

#include "ops/matmul/tuning.hpp"
#include "ops/scratch.hpp"
#include "ops/share.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using gpu::StreamGeometry;
using std::int64_t;

constexpr int most_groups = 65535;

int64_t active_matrices(const Extent& extent) { return std::min<int64_t>(extent.matrices, extent.slots); }

struct StreamDivision {
  int splits;   ///< of k, among blocks
  int tiles;    ///< of a block
  int warps_k;  ///< a power of two
};

int tokens_of(const GroupShape& part) {
  return part.extent.matrices > 0 ? 1
                                  : static_cast<int>(std::min<int64_t>(part.extent.slots, part.method.shape.tokens));
}

/// With one stage for each warp, and none of x.
gpu::StreamLayout least_layout(const GroupShape& part, const StreamDivision& division) {
  const auto& [method, format, extent] = part;
  return {{format->strip.bytes(), division.tiles * division.warps_k, std::min(most_stages(method), 1),
           method.codebook_bytes(*format), ceil_div(method.shape.tokens, 8)},
          method.token_bytes(*format),
          tokens_of(part),
          0,
          method.feed == Method::Feed::bulk && division.splits == 2,
          extent.normed};
}

/// As many of a block's k-tiles of x as leave each warp one stage.
int staged_k_tiles(std::span<const GroupShape> parts, int k_tiles, const StreamDivision& division) {
  int room = k_tiles;
  for (const GroupShape& part : parts) {
    const gpu::StreamLayout layout = least_layout(part, division);
    room =
        std::min(room, std::max(part.method.stream_bytes - layout.bytes(), 0) / (layout.tokens * layout.token_bytes));
  }
  return room == k_tiles ? k_tiles : room / division.warps_k * division.warps_k;
}

/// As deep as is of use and fits.
gpu::StreamLayout with_deepest_rings(gpu::StreamLayout layout, int steps, const Method& method) {
  const int stages = std::min(steps, most_stages(method)), room = method.stream_bytes;
  for (gpu::StreamLayout deeper = layout; ++deeper.rings.stages <= stages && deeper.bytes() <= room;) layout = deeper;
  return layout;
}

/// Of one block.
double stream_microseconds(const GroupShape& part, const StreamDivision& division, const StreamGeometry& geometry) {
  const gpu::StripShape& strip = part.format->strip;
  const double weight_bytes = 2.0 * strip.bytes() * division.tiles * geometry.split_k_tiles;
  const double x_bytes = 4.0 * tokens_of(part) * geometry.split_k_tiles * strip.k_tile();
  const int steps = ceil_div(geometry.split_k_tiles, division.warps_k), warps = division.tiles * division.warps_k;
  const double stream = std::max({weight_bytes * tuning::memory_per_byte, steps * tuning::warp_step,
                                  steps * ceil_div(warps, 4) * tuning::scheduler_step * strip.k_tile() / 256});
  return stream + x_bytes * tuning::staging_per_byte +
         ceil_div(geometry.split_k_tiles, geometry.staged_k_tiles) * tuning::staging;
}

StreamPlan divide_stream(std::span<const GroupShape> parts, const Profile& profile, const StreamDivision& division) {
  const auto [splits, tiles, warps_k] = division;
  const auto& [method, format, extent] = parts[0];
  const int split_k_tiles = ceil_div(extent.k_tiles, splits);
  if (warps_k > split_k_tiles || (splits - 1) * split_k_tiles >= extent.k_tiles) return {};
  const gpu::StreamLayout first = least_layout(parts[0], division);
  StreamPlan plan{.block = Dim3(gpu::kWarpSize, warps_k, StreamGeometry::kWarps / warps_k),
                  .geometry = {{},
                               nullptr,
                               tiles,
                               split_k_tiles,
                               staged_k_tiles(parts, split_k_tiles, division),
                               stages_in_flight(*format, tiles * warps_k),
                               tuning::stream_trigger_steps,
                               first.paired,
                               may_wait_for_later_blocks(profile.multiprocessors)},
                  .shared_bytes = 0};
  if (plan.geometry.staged_k_tiles == 0) return {};

  int groups = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    gpu::StreamLayout layout = least_layout(parts[i], division);
    layout.staged_k_tiles = plan.geometry.staged_k_tiles;
    layout = with_deepest_rings(layout, ceil_div(split_k_tiles, warps_k), parts[i].method);
    plan.geometry.shares[i] = {groups, format_number(parts, i), layout.rings.stages};
    plan.shared_bytes = std::max(plan.shared_bytes, layout.bytes());
    plan.microseconds = std::max(plan.microseconds, stream_microseconds(parts[i], division, plan.geometry));
    groups += ceil_div(parts[i].extent.tiles, tiles);
  }
  for (StreamGeometry::Share& unused : std::span(plan.geometry.shares).subspan(parts.size()))
    unused.first_group = groups;

  const int64_t products = ceil_div<int64_t>(extent.slots, first.tokens);
  const int64_t mail =
      products * groups * tiles * (splits - 1) * (first.rings.fragments + extent.normed) * gpu::kFragmentBytes;
  if (groups > most_groups || (!first.paired && std::cmp_greater(mail, Scratch::mailbox_bytes))) return {};
  const auto waves = static_cast<double>(ceil_div<int64_t>(products * groups * splits, multiprocessors(profile)));
  const double exchange = splits == 1 ? 0 : (first.paired ? tuning::pair_exchange : tuning::mail_exchange);
  plan.grid = Dim3(splits, groups, products);
  plan.microseconds =
      waves * plan.microseconds + exchange + tuning::idle_warp * (StreamGeometry::kWarps - first.rings.warps);
  return plan;
}

/// Of the plans that split each tile's k-tiles into up to 16 parts, and that suit.
template <class Suits>
std::optional<TilePlan> fastest_tiles(const Method& method, const quant::FormatInfo& format, const Extent& extent,
                                      const Profile& profile, const Suits& suits) {
  constexpr int most_parts = 16;
  std::optional<TilePlan> best;
  for (int parts = 1; parts <= most_parts; ++parts) {
    const int share = ceil_div(extent.k_tiles, parts);
    if (parts > 1 && share == ceil_div(extent.k_tiles, parts - 1)) continue;
    const TilePlan plan = plan_tiles(method, format, extent, profile, share);
    if (suits(plan) && (!best || plan.microseconds < best->microseconds)) best = plan;
  }
  return best;
}

}  // namespace

int most_stages(const Method& method) {
  using enum Method::Feed;
  return method.feed == bulk ? tuning::most_ring_stages : method.feed == copies ? gpu::RingLayout::kMostCopyStages : 0;
}

int stages_in_flight(const quant::FormatInfo& format, int warps) {
  const int stage_bytes = warps * 2 * format.strip.bytes();
  return std::max((tuning::bytes_in_flight + stage_bytes / 2) / stage_bytes, 1);
}

Extent extent_of(const MatmulProblem& problem, const quant::FormatInfo& format) {
  const WeightsShape& shape = problem.weights;
  return {.tiles = static_cast<int>(ceil_div<int64_t>(shape.rows, problem.gated ? 8 : 16)),
          .k_tiles = static_cast<int>(ceil_div<int64_t>(shape.columns, format.strip.k_tile())),
          .slots = problem.tokens * std::max(problem.experts_used, 1),
          .matrices = problem.experts_used > 0 ? static_cast<int>(shape.matrices) : 0};
}

Extent extent_of(const gpu::Product& p) {
  return {p.tiles, p.k_tiles, p.slots, p.experts != nullptr ? p.matrices : 0, p.norm.weight != nullptr};
}

int format_number(std::span<const GroupShape> parts, std::size_t part) {
  return part == 0 ? 0 : format_number(parts, part - 1) + (parts[part].format != parts[part - 1].format ? 1 : 0);
}

int least_stream_bytes(const Method& method, const quant::FormatInfo& format) {
  gpu::StreamLayout layout =
      least_layout({method, &format, {1, 1, method.shape.tokens, 0, true}}, {1, StreamGeometry::kWarps, 1});
  layout.staged_k_tiles = 1;
  return layout.bytes();
}

std::vector<StreamPlan> stream_plans(std::span<const GroupShape> parts, const Profile& profile) {
  std::vector<StreamPlan> plans;
  for (int splits = 1; splits <= StreamGeometry::kMostSplits; ++splits) {
    for (int warps_k = 1; warps_k <= StreamGeometry::kWarps; warps_k *= 2) {
      for (int tiles = 1; tiles * warps_k <= StreamGeometry::kWarps; ++tiles) {
        const StreamPlan plan = divide_stream(parts, profile, {splits, tiles, warps_k});
        if (plan.shared_bytes > 0) plans.push_back(plan);
      }
    }
  }
  return plans;
}

StreamPlan plan_stream(std::span<const GroupShape> parts, const Profile& profile) {
  const std::vector<StreamPlan> plans = stream_plans(parts, profile);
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
  plan.take_turns = plan.splits && extent.k_tiles % share == 0 && may_wait_for_later_blocks(profile.multiprocessors);
  if (plan.splits)
    plan.microseconds +=
        tuning::mail_exchange + (plan.take_turns ? 1 : ceil_div(extent.k_tiles, share) + 1) * tile_traffic;
  plan.one_tile_each = waves == 0 && extent.k_tiles % share == 0;
  plan.segment_k_tiles = plan.one_tile_each && !extent.normed ? share : extent.k_tiles;
  plan.pack_threads = pack_threads(format, plan.segment_k_tiles);
  return plan;
}

TilePlan plan_tiles(const Method& method, const quant::FormatInfo& format, const Extent& extent,
                    const Profile& profile) {
  return *fastest_tiles(method, format, extent, profile, [](const TilePlan& /*plan*/) { return true; });
}

std::optional<TilePlan> plan_one_tile_each(const Method& method, const quant::FormatInfo& format, const Extent& extent,
                                           const Profile& profile) {
  return fastest_tiles(method, format, extent, profile, [](const TilePlan& plan) { return plan.one_tile_each; });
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
