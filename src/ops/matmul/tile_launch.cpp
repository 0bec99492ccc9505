#include "ops/matmul/tile_launch.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/matmul/packed_y.hpp"
#include "ops/matmul/packing.hpp"

namespace kiln::ops {
namespace {

using std::int64_t;

constexpr int routing_threads = 1024;

void launch_product(Planner& planner, const TileLaunch& launch, const gpu::Packed& packed, Scratch& scratch,
                    bool routed_early) {
  const auto& [choice, group, plan] = launch;
  const Method& method = group.kernels().method;
  const std::vector<GroupShape> parts = group.shapes();
  gpu::Schedule schedule{
      {}, {}, plan.whole_tiles, plan.share, plan.take_turns, plan.splits ? scratch.mailboxes() : nullptr};
  for (std::size_t i = 0, panels = 0; i < gpu::Products::kMost; ++i) {
    if (i < parts.size()) panels += gpu::ceil_div(parts[i].extent.tiles, method.shape.panel_tiles());
    schedule.panel_ends[i] = static_cast<int>(panels);
    schedule.formats[i] = format_number(parts, std::min(i, parts.size() - 1));
  }
  const Launch config{.grid = Dim3(plan.blocks), .block = Dim3(method.threads(group.kernels().format))};
  gpu::Products products = group.products();
  products.parts[0].routed_early = routed_early;
  if (method.family == Method::Family::warpgroup) return planner.launch(choice, 0, config, products, packed, schedule);
  planner.launch(choice, 0, config, products.parts[0], packed, schedule);
}

/// The next step, if this one can pack its results for that.
std::optional<PackedReader> reader_of(Planner& planner, std::span<const TileLaunch> launches) {
  const Group& group = launches[0].group;
  const Method& method = group.kernels().method;
  const gpu::Product& p = group.product();
  const bool has_bound = p.gated && p.bare && std::isinf(p.glu.limit) && p.row_lengths > 0;
  if (launches.size() > 1 || method.family != Method::Family::warpgroup || !has_bound || p.y_stride != p.rows)
    return std::nullopt;
  const std::optional<PackedReader> reader = packed_reader(planner, p.y, p.rows, p.slots);
  const bool sorts_alike =
      reader && reader->experts == p.experts &&
      (p.experts == nullptr || (reader->batch_tokens == method.shape.tokens && reader->matrices == p.matrices));
  return sorts_alike ? reader : std::nullopt;
}

/// Takes the scratch memory for what is not packed yet. The routing comes first, where the next product can find it.
gpu::Packed lay_out(const MatmulKernels& kernels, const gpu::Product& product, int segment_k_tiles,
                    const gpu::PackedY& given_x, const std::optional<PackedReader>& reader, Scratch& scratch) {
  const Extent extent = extent_of(product);
  const int64_t positions = most_positions(extent), to_pack = given_x.image != nullptr ? 0 : positions;
  const bool experts = product.experts != nullptr;
  // Experts pad their positions, which may then outgrow y.
  const bool outgrows_y =
      reader && std::cmp_greater(reader->bytes(positions), int64_t{product.slots} * product.rows * sizeof(float));
  ScratchLayout layout;
  const std::size_t places = layout.add(experts ? (product.slots + 1) * sizeof(int) : 0);
  const std::size_t slots = layout.add(experts ? positions * sizeof(int) : 0);
  const std::size_t batches =
      layout.add(experts ? most_batches(extent, kernels.method.shape.tokens) * sizeof(gpu::Batch) : 0);
  const std::size_t image = layout.add(to_pack * product.k_tiles * kernels.method.token_bytes(kernels.format));
  const std::size_t units = layout.add(product.k_tiles / segment_k_tiles * to_pack * sizeof(float));
  const std::size_t results = layout.add(outgrows_y ? reader->bytes(positions) : 0);

  // Once x is packed, the next product cannot run in parts, so it must need no more memory.
  if (reader) (void)scratch.mailboxes();
  std::byte* base = layout.bytes() > 0 ? scratch.bytes(layout.bytes()) : nullptr;
  gpu::Packed packed{};
  packed.by_previous = to_pack == 0;
  packed.image = packed.by_previous ? given_x.image : reinterpret_cast<gpu::u8*>(base + image);
  packed.units = packed.by_previous ? given_x.units : reinterpret_cast<float*>(base + units);
  packed.positions = static_cast<int>(positions);
  packed.segment_k_tiles = segment_k_tiles;
  if (reader) packed.y = reader->in(outgrows_y ? static_cast<void*>(base + results) : product.y, positions);
  if (!experts) return packed;
  packed.batch_count = reinterpret_cast<int*>(base + places);
  packed.position_of_slot = packed.batch_count + 1;
  packed.slot_at_position = reinterpret_cast<int*>(base + slots);
  packed.batches = reinterpret_cast<gpu::Batch*>(base + batches);
  return packed;
}

}  // namespace

Extent joint_extent(const Group& group) {
  Extent extent = extent_of(group.product());
  extent.tiles = 0;
  for (std::size_t i = 0; i < group.size(); ++i)
    extent.tiles += gpu::round_up(group.product(i).tiles, group.kernels().method.shape.panel_tiles());
  return extent;
}

TileLaunch general_launch(const Group& group, const Profile& share) {
  const MatmulKernels& kernels = group.kernels();
  return {kernels.choice, group, plan_tiles(kernels.method, kernels.format, joint_extent(group), share)};
}

void launch_tiles(Planner& planner, std::span<const TileLaunch> launches) {
  const MatmulKernels& kernels = launches[0].group.kernels();
  const gpu::Product& product = launches[0].group.product();
  const Predecessor before = planner.predecessor();
  const gpu::PackedY given_x = before.packed.result == product.x ? before.packed.form : gpu::PackedY{};
  const std::optional<PackedReader> reader = reader_of(planner, launches);
  const bool by_plan = launches.size() == 1 && !reader && given_x.image == nullptr;
  Scratch scratch = planner.scratch();
  const gpu::Packed packed =
      lay_out(kernels, product, by_plan ? launches[0].plan.segment_k_tiles : product.k_tiles, given_x, reader, scratch);

  const int batch_tokens = kernels.method.shape.tokens;
  const Predecessor::Routing routing{
      product.experts, packed.batch_count, {product.slots, product.matrices, batch_tokens, product.skips}};
  const bool experts = product.experts != nullptr,
             is_sorted = experts && planner.is_sole_user() && before.routing == routing;
  if (experts && !is_sorted && packed.by_previous)
    throw Error(ErrorCode::invalid_argument, "x has been packed for another order of the experts' slots");
  if (experts && !is_sorted)
    planner.launch(kernels.choice, 3, {.block = routing_threads}, product, packed, batch_tokens);
  if (!packed.by_previous) {
    launch_packing(planner, kernels, product, packed,
                   by_plan ? launches[0].plan.pack_threads : pack_threads(kernels.format, product.k_tiles));
  }
  for (const TileLaunch& launch : launches) launch_product(planner, launch, packed, scratch, is_sorted);
  planner.note({routing, {reader ? product.y : nullptr, packed.y}});
}

}  // namespace kiln::ops
