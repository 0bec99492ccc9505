#include "ops/matmul/vector_geometry.hpp"

#include <algorithm>
#include <limits>

#include "ops/matmul/tuning.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using gpu::StreamGeometry;
using Feed = Method::Feed;
using Parts = std::span<const GroupShape>;

int least_stages(const Method& method) { return method.feed == Feed::loads ? 0 : 1; }

gpu::VectorLayout layout_of(const quant::FormatInfo& format, const VectorDivision& division, int stages, int at) {
  return {{format.strip.bytes(), division.warps_k * division.warps_n, stages, at},
          format.strip.piece,
          division.warps_k,
          division.tiles};
}

/// Lays out the parts that meet in a block: their codebooks, then all else of each. Returns the end.
int lay_out(Parts parts, const VectorDivision& division, int stages, std::span<gpu::VectorGeometry::Share> shares) {
  int at = 0;
  for (const GroupShape& part : parts) at += part.method.codebook_bytes(*part.format);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    shares[i].stages = stages;
    shares[i].rings_at = at;
    const gpu::VectorLayout layout = layout_of(*parts[i].format, division, stages, at);
    shares[i].sums_at = layout.sums_at(0);
    shares[i].tile_bytes = layout.tile_bytes();
    at = layout.bytes();
  }
  return at;
}

/// The same, with rings as deep as is of use and fits. Only what can fill during the previous kernel is of use beyond
/// the stages in flight.
int lay_out_deepest(Parts parts, const VectorDivision& division, int room,
                    std::span<gpu::VectorGeometry::Share> shares) {
  const auto& [method, format, extent] = parts[0];
  const int steps =
      ceil_div(division.tiles, division.warps_n) * ceil_div(extent.k_tiles, division.warps_k / extent.summed);
  int stages = std::min(steps, most_stages(method));
  if (method.feed != Feed::bulk || (extent.matrices > 0 && extent.summed == 1))
    stages = std::min(stages,
                      stages_in_flight(*format, division.warps_k * division.warps_n * static_cast<int>(parts.size())));
  while (stages > least_stages(method) && lay_out(parts, division, stages, shares) > room) --stages;
  return lay_out(parts, division, stages, shares);
}

int least_k_tiles(Parts parts) {
  return std::ranges::min(parts, {}, [](const GroupShape& part) { return part.extent.k_tiles; }).extent.k_tiles;
}

int parts_in_block(Parts parts, Sharing sharing) {
  return sharing == Sharing::gated ? static_cast<int>(parts.size()) : 1;
}

struct Shares {
  int tiles;   ///< of a block
  bool apart;  ///< no two blocks may meet on a multiprocessor
};

/// Long streams keep the memory busier with two blocks on each multiprocessor, and so does slow decoding. A short one
/// has one on each. But blocks go wherever the previous kernel leaves room, and two that meet take twice as long. So
/// they keep apart by taking over half of the shared memory, unless that kernel does: beside it they could not start
/// early.
Shares share_out(Parts parts, Sharing sharing, const Profile& profile, const Predecessor* before) {
  const int together = parts_in_block(parts, sharing), all = multiprocessors(profile);
  const bool few_attend = before != nullptr && before->full_blocks <= all / tuning::attending_share_to_spare;
  const std::int64_t free = all - (few_attend ? before->full_blocks : 0);
  const auto blocks = [&](int tiles) {
    std::int64_t count = 0;
    for (const GroupShape& part : parts) count += part.extent.slots * ceil_div(part.extent.tiles, tiles);
    return count / together;
  };
  // The fewest waves, of blocks that are all as long: a short one's successor would start early and hinder the others.
  const auto& [method, format, extent] = parts[0];
  int tiles = tuning::vector_tiles;
  const bool one_each = blocks(tiles) <= free;
  const std::int64_t wave = one_each ? free : std::int64_t{all} * method.blocks_per_sm;
  while (tiles > 1 && ceil_div(blocks(tiles - 1), wave) == ceil_div(blocks(tiles), wave)) --tiles;
  if (!one_each || method.blocks_per_sm == 1) return {tiles, false};

  const int strip_bytes =
      std::max(format->strip.bytes(), format->codebook_bytes > 0 ? tuning::codebook_strip_bytes : 0);
  const std::int64_t bytes = std::int64_t{2} * together * tiles * extent.summed * extent.k_tiles * strip_bytes;
  if (before == nullptr) return {bytes > tuning::vector_long_stream ? ceil_div(tiles, 2) : tiles, false};
  if (before->takes_half || bytes > tuning::long_stream_in_turn) return {ceil_div(tiles, 2), false};
  return {tiles, bytes >= tuning::least_stream_apart};
}

}  // namespace

int least_vector_bytes(const Method& method, const quant::FormatInfo& format) {
  return layout_of(format, {1, StreamGeometry::kWarps, 1}, least_stages(method), method.codebook_bytes(format)).bytes();
}

VectorPlan plan_vector(Parts parts, Sharing sharing, const VectorDivision& division) {
  const Method& method =
      std::ranges::max_element(parts, {}, [](const GroupShape& part) { return part.method.stream_bytes; })->method;
  // On a small multiprocessor, shallow rings leave room for the next launch to start.
  const int room =
      method.blocks_per_sm > 1 ? tuning::shared_ring_bytes : method.stream_bytes / (method.feed == Feed::bulk ? 2 : 1);
  const std::size_t together = parts_in_block(parts, sharing);

  const int warps = division.warps_k * division.warps_n * static_cast<int>(together);
  gpu::VectorGeometry geometry{
      {}, division.tiles, stages_in_flight(*parts[0].format, warps), tuning::vector_trigger_steps};
  const std::span shares(geometry.shares);
  int blocks = 0, bytes = method.blocks_per_sm > 1 ? tuning::multiprocessor_bytes / 3 : 0;
  for (std::size_t first = 0; first < parts.size(); first += together) {
    const int tiles = parts[first].extent.tiles, groups = ceil_div(tiles, division.tiles);
    std::fill_n(
        &shares[first], together,
        gpu::VectorGeometry::Share{blocks, groups, ceil_div(tiles, groups), format_number(parts, first), 0, 0, 0, 0});
    bytes = std::max(bytes, lay_out_deepest(parts.subspan(first, together), division, room, shares.subspan(first)));
    blocks += groups;
  }
  for (gpu::VectorGeometry::Share& unused : shares.subspan(parts.size())) unused.first_block = blocks;
  if (bytes > method.stream_bytes || division.warps_k > least_k_tiles(parts) * parts[0].extent.summed) return {};
  return {.grid = Dim3(blocks, parts[0].extent.slots),
          .block = Dim3(gpu::kWarpSize, division.warps_k, division.warps_n * together),
          .geometry = geometry,
          .shared_bytes = bytes};
}

VectorPlan plan_vector(Parts parts, Sharing sharing, const Profile& profile, const Predecessor* before) {
  if (parts[0].method.blocks_per_sm == 1) before = nullptr;  // the two cannot run side by side
  const Shares shares = share_out(parts, sharing, profile, before);
  const int warps = StreamGeometry::kWarps / parts_in_block(parts, sharing), k_tiles = least_k_tiles(parts);
  const int summed = parts[0].extent.summed, warps_k = summed * ceil_div(k_tiles, ceil_div(k_tiles, warps / summed));
  for (int tiles = shares.tiles;; tiles = ceil_div(tiles, 2)) {
    VectorPlan plan = plan_vector(parts, sharing, {tiles, warps_k, std::min(warps / warps_k, tiles)});
    if (plan.shared_bytes == 0 && tiles > 1) continue;
    if (plan.shared_bytes > 0 && shares.apart && tiles == shares.tiles) plan.shared_bytes = tuning::over_half_bytes;
    if (before != nullptr && parts[0].extent.matrices == 0) {
      // During attention, all of its weights have come.
      plan.geometry.trigger_steps =
          before->attends ? std::numeric_limits<int>::max() / 2 : tuning::trigger_steps_in_turn;
    }
    return plan;
  }
}

}  // namespace kiln::ops
