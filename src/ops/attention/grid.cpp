#include "ops/attention/grid.hpp"

#include <algorithm>

#include "ops/scratch.hpp"
#include "ops/share.hpp"

namespace kiln::ops {
namespace {

using namespace gpu::attention;
using gpu::ceil_div;
using gpu::i64;

/// A second step of every warp takes less time than the partials' way through L2, but more than within a cluster.
constexpr int steps_without_split = 2, steps_in_a_cluster = 2;
constexpr int least_split_keys = 32, most_collectors = 4;
/// One block adds up the work of all items of a pass.
constexpr int most_items = 2048;
constexpr i64 most_packed_bytes = 32 << 20;
constexpr i64 most_partial_bytes = 28 << 20;

/// The size of the fewest equal parts that are no larger than `most`.
int even_part(int total, i64 most) {
  return static_cast<int>(ceil_div<i64>(total, ceil_div<i64>(total, std::max<i64>(most, 1))));
}

/// The fewest parts that are no longer than `most` parts would be.
int even_count(int total, i64 most) {
  return total > 0 ? static_cast<int>(ceil_div<i64>(total, ceil_div<i64>(total, most))) : 1;
}

PassLaunch launch_of(PassArguments pass, const TileLayout& layout) {
  const int last_head = pass.first_head + pass.heads - 1;
  const int surveys = last_head / pass.heads_per_survey - pass.first_head / pass.heads_per_survey + 1;
  pass.survey_blocks = surveys * pass.row_tiles * ceil_div(pass.key_tiles, kSurveyTiles);
  const int pack_blocks = pass.heads * ceil_div(pass.key_tiles * layout.keys, layout.pack_keys());
  return {pass, static_cast<unsigned>(pass.survey_blocks + pack_blocks)};
}

/// `one_block_suffices` if one block keeps a multiprocessor's memory queue full. That leaves room for the next launch.
template <class Layout>
SplitLaunch spread(const Operands& operands, int sequences, const Layout& layout, const AttentionRoom& room,
                   bool one_block_suffices, int steps_alone = steps_without_split) {
  const int block_keys = layout.threads() / gpu::kWarpSize * Layout::kStepKeys;
  const int row_tiles = ceil_div(operands.rows, Layout::kRows);
  const i64 items = i64{sequences} * operands.kv_heads * row_tiles;
  i64 splits = room.multiprocessors / items;
  const bool few_idle = splits * items * 8 >= i64{room.multiprocessors} * 7;
  if (!one_block_suffices || !few_idle) splits = i64{room.multiprocessors} * room.resident_blocks / items;
  const i64 split_bytes = i64{sequences} * operands.kv_heads * operands.rows * partial_bytes(layout.value_size);
  splits =
      std::min<i64>({splits, kMaxSplits, operands.keys / least_split_keys, std::ssize(room.mailboxes) / split_bytes});
  if (splits < 1 || operands.keys <= steps_alone * block_keys) splits = 1;

  const auto count = static_cast<int>(splits);
  const int collectors = may_wait_for_later_blocks(room.multiprocessors) ? std::min(count, most_collectors) : 1;
  return {{operands, reinterpret_cast<gpu::u8*>(room.mailboxes.data()), Divisor::of(count), count, collectors, false},
          Dim3(row_tiles * count, operands.kv_heads, sequences)};
}

}  // namespace

SplitLaunch split_launch(const Operands& operands, int sequences, const DirectLayout& layout,
                         const AttentionRoom& room) {
  const bool has_clusters = layout.clusters && may_wait_for_later_blocks(room.multiprocessors);
  SplitLaunch launch = spread(operands, sequences, layout, room, true, has_clusters ? 1 : steps_without_split);
  // Large clusters do not spread over all multiprocessors, which counts only where the keys take long.
  const int splits = std::min(launch.arguments.splits, DirectLayout::kMostClusterBlocks);
  const bool is_short = operands.keys <= steps_in_a_cluster * splits * layout.teams() * DirectLayout::kStepKeys;
  if (!has_clusters || splits < 2 || (splits > 2 && !is_short)) return launch;
  launch.arguments = {operands, nullptr, Divisor::of(splits), splits, 0, true};
  launch.grid.x = splits;
  return launch;
}

SplitLaunch split_launch(const Operands& operands, int sequences, const SplitLayout& layout,
                         const AttentionRoom& room) {
  return spread(operands, sequences, layout, room, layout.warps >= 8);
}

SplitLaunch split_launch(const Operands& operands, int sequences, const PortableLayout& layout,
                         const AttentionRoom& room) {
  return spread(operands, sequences, layout, room, false);
}

bool keeps_apart(const SplitArguments& arguments, std::int64_t blocks, const AttentionRoom& room) {
  // Large clusters of such blocks would not all fit at once.
  return 2 * blocks > room.multiprocessors && blocks <= room.multiprocessors &&
         (!arguments.clustered || arguments.splits == 2);
}

SlicedLaunch sliced_launch(const Operands& operands, int sequences, const SlicedLayout& layout,
                           const AttentionRoom& room) {
  const int row_tiles = ceil_div(operands.rows, layout.rows), key_tiles = ceil_div(operands.keys, layout.keys);
  const i64 items = i64{sequences} * operands.kv_heads * row_tiles;
  const i64 block_bytes = i64{layout.rows} * (layout.value_size + 4) * i64{sizeof(float)};
  const i64 wave = std::min<i64>(i64{room.multiprocessors} * room.resident_blocks, most_partial_bytes / block_bytes);
  // Whole waves of items need no partials. Those that are left over share the last one.
  const i64 left = items % wave;
  const int splits = left > 0 ? even_count(key_tiles, wave / left) : 1;
  const i64 split_items = splits > 1 ? left : 0;
  SlicedLaunch launch{{operands, nullptr, nullptr, row_tiles, static_cast<int>(items - split_items), splits,
                       operands.v.data == operands.k.data && operands.v.token == operands.k.token &&
                           operands.v.head == operands.k.head && operands.v.sequence == operands.k.sequence &&
                           operands.value_size <= operands.key_size},
                      static_cast<unsigned>(items + split_items * (splits - 1)),
                      {}};
  if (split_items == 0) return launch;
  constexpr int least_warps = 8;
  const int team = std::min(ceil_div(splits, SlicedLayout::kMergeBatch), SlicedLayout::kMergeWarps),
            teams = ceil_div(least_warps, team);
  launch.merge = {.grid = Dim3(ceil_div(std::min(layout.rows, operands.rows), teams),
                               ceil_div(operands.value_size, kMergeColumns), split_items),
                  .block = Dim3(gpu::kWarpSize, team, teams)};
  launch.arguments.sums = reinterpret_cast<float*>(room.scratch(split_items * splits * block_bytes));
  launch.arguments.stats = launch.arguments.sums + split_items * splits * layout.rows * layout.value_size;
  return launch;
}

std::vector<PassLaunch> pass_launches(const Operands& operands, int sequences, const TileLayout& layout,
                                      const AttentionRoom& room) {
  const i64 share_bytes = i64{layout.warps()} * layout.warp_partial_bytes();
  const i64 pair_bytes = layout.key_tile_bytes() + layout.value_tile_bytes();
  const int all_heads = sequences * operands.kv_heads;
  const int all_row_tiles = ceil_div(operands.rows, layout.rows);
  const int all_key_tiles = std::max(ceil_div(operands.keys, layout.keys), 1);
  const int key_tiles = even_part(all_key_tiles, kMaxPassTiles);
  const int row_tiles = even_part(all_row_tiles, most_items);
  const int heads =
      even_part(all_heads, std::min<i64>(most_packed_bytes / pair_bytes / key_tiles, most_items / row_tiles));

  PassArguments pass{};
  pass.operands = operands;
  pass.heads_per_survey = operands.mask_heads > 1 ? 1 : operands.kv_heads;
  pass.flags = room.flags.data();
  pass.shares =
      static_cast<int>(std::min<i64>({i64{room.multiprocessors} * room.resident_blocks,
                                      std::ssize(room.flags) / layout.warps(), most_partial_bytes / share_bytes}));
  ScratchLayout arrays;
  const std::size_t items = std::size_t{1} * heads * row_tiles;
  const std::size_t packed = arrays.add(pair_bytes * key_tiles * heads);
  const std::size_t sights = arrays.add(items * sizeof(Sight<gpu::u64>));
  const std::size_t starts = arrays.add((pass.shares + 1) * sizeof(gpu::u32));
  const std::size_t partials = arrays.add(pass.shares * share_bytes);
  const std::size_t carries = arrays.add(items * layout.rows * 2 * sizeof(float));
  auto* scratch = reinterpret_cast<gpu::u8*>(room.scratch(arrays.bytes()));
  pass.packed = scratch + packed;
  pass.sights = reinterpret_cast<Sight<gpu::u64>*>(scratch + sights);
  pass.starts = reinterpret_cast<gpu::u32*>(scratch + starts);
  pass.partials = scratch + partials;
  pass.carries = reinterpret_cast<float*>(scratch + carries);

  std::vector<PassLaunch> launches;
  for (int head = 0; head < all_heads; head += heads) {
    for (int row_tile = 0; row_tile < all_row_tiles; row_tile += row_tiles) {
      for (int key_tile = 0; key_tile < all_key_tiles; key_tile += key_tiles) {
        pass.first_head = head;
        pass.heads = std::min(heads, all_heads - head);
        pass.first_row = row_tile * layout.rows;
        pass.row_tiles = std::min(row_tiles, all_row_tiles - row_tile);
        pass.first_key = key_tile * layout.keys;
        pass.key_tiles = std::min(key_tiles, all_key_tiles - key_tile);
        launches.push_back(launch_of(pass, layout));
      }
    }
  }
  return launches;
}

}  // namespace kiln::ops
