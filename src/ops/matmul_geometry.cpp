#include "ops/matmul_geometry.hpp"

#include <algorithm>
#include <limits>

#include "ops/matmul_tuning.hpp"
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

/// Stages as much of x as leaves each warp two stages, then deepens the rings.
gpu::StreamLayout fit_stream(const Method& method, const FormatInfo& format, int tokens, int spans,
                             const StreamDivision& division) {
  const bool ring = method.family == Method::Family::ring_stream;
  const int steps = ceil_div(spans, division.warps_k);
  gpu::StreamLayout layout{format.strip.bytes(),
                           method.token_bytes(format),
                           division.warps_n * division.warps_k,
                           ring ? std::min(steps, 2) : 0,
                           tokens,
                           0};
  if (ring && layout.bytes() + division.warps_k * tokens * layout.token_bytes > method.stream_bytes) layout.stages = 1;
  const int room = std::max(method.stream_bytes - layout.bytes(), 0) / (tokens * layout.token_bytes);
  layout.staged_spans = room >= spans ? spans : room / division.warps_k * division.warps_k;
  for (gpu::StreamLayout deeper = layout;
       ring && ++deeper.stages <= std::min(steps, most_stages) && deeper.bytes() <= method.stream_bytes;) {
    layout = deeper;
  }
  return layout;
}

}  // namespace

Extent extent_of(const MatmulProblem& problem, const FormatInfo& format) {
  const WeightsShape& shape = problem.weights;
  return {.tiles = static_cast<int>(ceil_div<int64_t>(shape.rows, problem.gated ? 8 : 16)),
          .spans = static_cast<int>(ceil_div<int64_t>(shape.columns, format.strip.span())),
          .slots = problem.tokens * std::max(problem.experts_used, 1),
          .matrices = problem.experts_used > 0 ? static_cast<int>(shape.matrices) : 0};
}

StreamPlan plan_stream(const Method& method, const FormatInfo& format, const Extent& extent, const Profile& profile,
                       const StreamDivision& division) {
  const auto [splits, warps_n, warps_k] = division;
  const int tokens = extent.matrices > 0 ? 1 : static_cast<int>(extent.slots);
  const int split_spans = ceil_div(extent.spans, splits);
  const int groups = ceil_div(extent.tiles, warps_n);
  const int64_t products = extent.slots / tokens;
  const gpu::StreamLayout layout = fit_stream(method, format, tokens, split_spans, division);
  const int64_t mail = products * groups * warps_n * (splits - 1) * gpu::kWarpSize * 16;
  if (layout.staged_spans == 0 || warps_k > split_spans || (splits - 1) * split_spans >= extent.spans ||
      groups > most_groups || mail > static_cast<int64_t>(Scratch::mailbox_bytes)) {
    return {};
  }

  const bool ring = method.family == Method::Family::ring_stream;
  const int64_t blocks = products * groups * splits;
  const auto waves = static_cast<double>(ceil_div<int64_t>(blocks, multiprocessors(profile)));
  const double weight_bytes = 2.0 * format.strip.bytes() * warps_n * split_spans;
  const double x_bytes = 4.0 * tokens * split_spans * format.strip.span();
  const double stream =
      std::max(weight_bytes * tuning::memory_per_byte, ceil_div(split_spans, warps_k) * tuning::warp_step);
  const double phases = ceil_div(split_spans, layout.staged_spans);
  return {.division = division,
          .groups = groups,
          .geometry = {nullptr, split_spans, layout.staged_spans, layout.stages, 0, layout.stages},
          .shared_bytes = std::max(layout.bytes(), ring ? tuning::ring_stream_least_bytes : 0),
          .microseconds = waves * (stream + x_bytes * tuning::l2_per_byte + phases * tuning::exchange) +
                          (splits > 1 ? tuning::exchange : 0) + 0.01 * (StreamGeometry::kMostWarps - layout.warps)};
}

StreamPlan plan_stream(const Method& method, const FormatInfo& format, const Extent& extent, const Profile& profile) {
  StreamPlan best{.microseconds = std::numeric_limits<double>::infinity()};
  for (int splits = 1; splits <= StreamGeometry::kMostSplits; ++splits) {
    for (int warps_n = 1; warps_n <= StreamGeometry::kMostWarps; ++warps_n) {
      for (int warps_k = 1; warps_n * warps_k <= StreamGeometry::kMostWarps; ++warps_k) {
        const StreamPlan plan = plan_stream(method, format, extent, profile, {splits, warps_n, warps_k});
        if (plan.shared_bytes > 0 && plan.microseconds < best.microseconds) best = plan;
      }
    }
  }
  return best;
}

TilePlan plan_tiles(const Method& method, const FormatInfo& format, const Extent& extent, const Profile& profile,
                    int share) {
  const gpu::TileShape& shape = method.shape;
  const int resident =
      std::min(multiprocessors(profile) * method.blocks_per_sm, static_cast<int>(Scratch::flag_count) / shape.warps);
  const int64_t batches =
      extent.matrices > 0 ? most_batches(extent, shape.tokens) : ceil_div<int64_t>(extent.slots, shape.tokens);
  const int64_t tiles = batches * ceil_div(extent.tiles, shape.panel_tiles());
  // An expert's tiles are never split: where a slot lands among them varies, and its last bits would vary too.
  const int64_t rest = tiles % resident;
  share = extent.matrices > 0
              ? extent.spans
              : std::clamp(share, std::max(1, static_cast<int>(ceil_div<int64_t>(rest * extent.spans, resident))),
                           extent.spans);

  const double tensor =
      format.strip.span() / 256.0 * std::max(shape.tokens * tuning::tile_span_per_token, tuning::tile_span_decode);
  const double span = shape.panel_tiles() * method.blocks_per_sm *
                      std::max(tensor, batches > 1 ? 0 : 2 * format.strip.bytes() * tuning::memory_per_byte);
  const double tile_traffic = shape.partial_bytes() * tuning::l2_per_byte;
  const int64_t waves = tiles / resident;
  TilePlan plan{.blocks = waves > 0 ? resident : static_cast<int>(ceil_div<int64_t>(rest * extent.spans, share)),
                .whole_tiles = static_cast<int>(tiles - rest),
                .share = share,
                .splits = rest > 0 && share < extent.spans,
                .microseconds = static_cast<double>(waves) * (extent.spans * span + tile_traffic)};
  if (rest > 0) plan.microseconds += share * span + tile_traffic;
  if (plan.splits) plan.microseconds += tuning::flagged_exchange + ceil_div(extent.spans, share) * tile_traffic;
  return plan;
}

TilePlan plan_tiles(const Method& method, const FormatInfo& format, const Extent& extent, const Profile& profile) {
  constexpr int most_parts = 16;
  TilePlan best = plan_tiles(method, format, extent, profile, extent.spans);
  for (int parts = 2; parts <= most_parts; ++parts) {
    const TilePlan plan = plan_tiles(method, format, extent, profile, ceil_div(extent.spans, parts));
    if (plan.microseconds < best.microseconds) best = plan;
  }
  return best;
}

int64_t most_batches(const Extent& extent, int batch_tokens) {
  return extent.slots / batch_tokens + active_matrices(extent);
}
int64_t most_positions(const Extent& extent) { return extent.slots + 7 * active_matrices(extent); }

}  // namespace kiln::ops
