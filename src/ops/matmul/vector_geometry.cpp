#include "ops/matmul/vector_geometry.hpp"

#include <algorithm>

#include "ops/matmul/tuning.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using gpu::StreamGeometry;
using Feed = Method::Feed;
using Parts = std::span<const VectorPart>;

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
  for (const VectorPart& part : parts) at += part.method.codebook_bytes(*part.format);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    shares[i].stages = stages;
    shares[i].rings_at = at;
    at = layout_of(*parts[i].format, division, stages, at).bytes();
  }
  return at;
}

/// The same, with rings as deep as is of use and fits.
int lay_out_deepest(Parts parts, const VectorDivision& division, int room,
                    std::span<gpu::VectorGeometry::Share> shares) {
  const Method& method = parts[0].method;
  const int steps = ceil_div(division.tiles, division.warps_n) * ceil_div(parts[0].extent.k_tiles, division.warps_k);
  int stages = std::min(steps, most_stages(method));
  while (stages > least_stages(method) && lay_out(parts, division, stages, shares) > room) --stages;
  return lay_out(parts, division, stages, shares);
}

int least_k_tiles(Parts parts) {
  return std::ranges::min(parts, {}, [](const VectorPart& part) { return part.extent.k_tiles; }).extent.k_tiles;
}

}  // namespace

int least_vector_bytes(const Method& method, const quant::FormatInfo& format) {
  return layout_of(format, {1, StreamGeometry::kWarps, 1}, least_stages(method), method.codebook_bytes(format)).bytes();
}

VectorPlan plan_vector(Parts parts, VectorSharing sharing, const VectorDivision& division) {
  const Method& method =
      std::ranges::max_element(parts, {}, [](const VectorPart& part) { return part.method.stream_bytes; })->method;
  // On a small multiprocessor, shallow rings leave room for the next launch to start.
  const int room = method.stream_bytes / (method.feed == Feed::bulk && method.blocks_per_sm == 1 ? 2 : 1);
  const std::size_t together = sharing == VectorSharing::warps ? parts.size() : 1;

  gpu::VectorGeometry geometry{{}, division.tiles, tuning::vector_trigger_steps};
  const std::span shares(geometry.shares);
  int blocks = 0, bytes = method.blocks_per_sm > 1 ? tuning::least_ring_bytes(method.stream_bytes) : 0;
  for (std::size_t first = 0; first < parts.size(); first += together) {
    const int tiles = parts[first].extent.tiles, groups = ceil_div(tiles, division.tiles);
    const int format = first == 0 ? 0 : shares[first - 1].format + (parts[first].format != parts[first - 1].format);
    std::fill_n(&shares[first], together,
                gpu::VectorGeometry::Share{blocks, groups, ceil_div(tiles, groups), format, 0, 0});
    bytes = std::max(bytes, lay_out_deepest(parts.subspan(first, together), division, room, shares.subspan(first)));
    blocks += groups;
  }
  for (gpu::VectorGeometry::Share& unused : shares.subspan(parts.size())) unused.first_block = blocks;
  if (bytes > method.stream_bytes || division.warps_k > least_k_tiles(parts)) return {};
  return {.grid = Dim3(blocks, parts[0].extent.slots),
          .block = Dim3(gpu::kWarpSize, division.warps_k, division.warps_n * together),
          .geometry = geometry,
          .shared_bytes = bytes};
}

VectorPlan plan_vector(Parts parts, VectorSharing sharing, const Profile& profile) {
  const int together = sharing == VectorSharing::warps ? static_cast<int>(parts.size()) : 1;
  const auto waves = [&](int tiles) {
    std::int64_t blocks = 0;
    for (const VectorPart& part : parts) blocks += part.extent.slots * ceil_div(part.extent.tiles, tiles);
    return ceil_div<std::int64_t>(blocks / together, multiprocessors(profile));
  };
  // The fewest waves, of blocks that are all as long: a short one's successor would start early and hinder the others.
  int tiles = tuning::vector_tiles;
  while (tiles > 1 && waves(tiles - 1) == waves(tiles)) --tiles;
  // Long streams keep the memory busier with two blocks on each multiprocessor, and so does slow decoding.
  const quant::FormatInfo& format = *parts[0].format;
  const int strip_bytes = std::max(format.strip.bytes(), format.codebook_bytes > 0 ? tuning::codebook_strip_bytes : 0);
  const int tile_bytes = 2 * together * parts[0].extent.k_tiles * strip_bytes;
  if (parts[0].method.blocks_per_sm > 1 && waves(tiles) == 1 && tiles * tile_bytes > tuning::vector_long_stream)
    tiles = ceil_div(tiles, 2);
  const int warps = StreamGeometry::kWarps / together, k_tiles = least_k_tiles(parts);
  const int warps_k = ceil_div(k_tiles, ceil_div(k_tiles, warps));
  for (;; tiles = ceil_div(tiles, 2)) {
    const VectorPlan plan = plan_vector(parts, sharing, {tiles, warps_k, std::min(warps / warps_k, tiles)});
    if (plan.shared_bytes > 0 || tiles == 1) return plan;
  }
}

}  // namespace kiln::ops
