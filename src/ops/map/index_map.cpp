#include "ops/map/index_map.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "ops/aligned.hpp"
#include "ops/row_space.hpp"

namespace kiln::ops {
namespace {

using gpu::ceil_div;
using std::int64_t;
using view::Element;
using view::Reach;

constexpr int64_t most_offset = std::numeric_limits<int>::max();
constexpr int64_t most_elements = most_offset - (1 << 16);  // threads past the end still count
constexpr int vector_bytes = 16;
constexpr int most_staged_bytes = 48 << 10;  // fits any GPU

int bytes_of(Element element) { return element <= Element::i32 ? 4 : 2; }

/// Joins an axis to the one before where it continues that.
void append(Walk& walk, int64_t size, int64_t stride_bytes) {
  if (size == 1) return;
  const int64_t stride = stride_bytes / bytes_of(walk.element);
  if (!walk.axes.empty() && stride == walk.axes.back().size * walk.axes.back().stride) {
    walk.axes.back().size *= size;
  } else {
    walk.axes.push_back({size, stride});
  }
}

struct Dimension {
  int64_t size;
  std::vector<int64_t> strides;  ///< one for each walk
};
using Nest = std::vector<Dimension>;

/// Cuts every walk wherever any has the end of an axis. Each such place must divide the next.
std::optional<Nest> common_nest(std::span<const Walk> walks) {
  std::vector<int64_t> ends;
  for (const Walk& walk : walks) {
    int64_t end = 1, reach = 0;
    for (const auto [size, stride] : walk.axes) {
      if (size > most_elements || end * size > most_elements) return std::nullopt;
      reach += (size - 1) * std::abs(stride);
      if (reach > most_offset) return std::nullopt;
      ends.push_back(end *= size);
    }
  }
  std::ranges::sort(ends);
  Nest nest;
  int64_t begin = 1;
  for (const int64_t end : ends) {
    if (end == begin) continue;
    if (end % begin != 0) return std::nullopt;
    Dimension& dimension = nest.emplace_back(Dimension{end / begin, {}});
    for (const Walk& walk : walks) {
      int64_t steps = begin;
      auto axis = walk.axes.begin();
      for (; steps >= axis->size; ++axis) steps /= axis->size;
      dimension.strides.push_back(steps * axis->stride);
    }
    begin = end;
  }
  if (nest.empty()) nest.push_back({1, std::vector<int64_t>(walks.size(), 1)});
  return nest;
}

/// In the order of the result's memory, with the dimensions joined that every tensor continues.
Nest simplified(Nest nest) {
  std::ranges::stable_sort(nest, {}, [](const Dimension& dimension) { return std::abs(dimension.strides[0]); });
  Nest joined;
  for (Dimension& next : nest) {
    const auto continues = [&](int64_t inner, int64_t outer) { return outer == inner * joined.back().size; };
    if (!joined.empty() && std::ranges::equal(joined.back().strides, next.strides, continues)) {
      joined.back().size *= next.size;
    } else {
      joined.push_back(std::move(next));
    }
  }
  return joined;
}

int64_t elements_before(const Nest& nest, std::size_t end) {
  int64_t elements = 1;
  for (std::size_t d = 0; d < end; ++d) elements *= nest[d].size;
  return elements;
}

bool starts_aligned(const Walk& walk, int width) {
  return is_aligned(walk.data, int64_t{width} * bytes_of(walk.element));
}

/// Whether the tensor lies in aligned vectors along that dimension.
bool has_vectors(const Nest& nest, const Walk& walk, std::size_t tensor, int width, std::size_t along) {
  for (std::size_t d = 0; d < nest.size(); ++d) {
    if (d != along && nest[d].strides[tensor] % width != 0) return false;
  }
  return nest[along].strides[tensor] == 1 && nest[along].size % width == 0 && starts_aligned(walk, width);
}

bool is_flat(const Nest& nest, const Walk& walk, std::size_t tensor, int width) {
  for (std::size_t d = 0; d < nest.size(); ++d) {
    if (nest[d].strides[tensor] != elements_before(nest, d)) return false;
  }
  return starts_aligned(walk, width) && elements_before(nest, nest.size()) % width == 0;
}

Reach reach_along_rows(const Nest& nest, const Walk& walk, std::size_t tensor, int width) {
  if (nest[0].size % width != 0) return nest[0].size > width ? Reach::two_rows : Reach::scattered;
  if (has_vectors(nest, walk, tensor, width, 0)) return Reach::vector;
  return nest[0].strides[tensor] == 0 ? Reach::broadcast : Reach::strided;
}

/// A thread takes a vector if the result can be written so. Otherwise the lanes of a warp take neighbouring elements.
int width_of(const Nest& nest, std::span<const Walk> walks) {
  const auto widest = std::ranges::min(walks, {}, &Walk::element).element;
  for (const int width : {vector_bytes / bytes_of(widest), 4}) {
    if (has_vectors(nest, walks[0], 0, width, 0) || is_flat(nest, walks[0], 0, width)) return width;
  }
  return 1;
}

/// The dimension along which an input lies without gaps, if that is not the result's innermost one; else 0.
int transposed_dimension(const Nest& nest, std::size_t tensor) {
  if (std::abs(nest[0].strides[tensor]) <= 1) return 0;
  const auto found = std::ranges::find(nest, 1, [&](const Dimension& dimension) { return dimension.strides[tensor]; });
  return found != nest.end() ? static_cast<int>(found - nest.begin()) : 0;
}

/// For rows of `length` elements, of which the input holds `run` together.
view::MapTile tile_for(int split, int64_t length, int64_t run, int width) {
  constexpr int most_narrow_run = 8, most_columns = 80, column_step = 16, usual_side = 64;
  view::MapTile tile{.split = split, .columns = usual_side, .rows = usual_side, .band = usual_side, .alignment = 1};
  if (run <= most_narrow_run) {
    tile.band = static_cast<int>(run);
    tile.columns = static_cast<int>(
        std::min(std::bit_floor<std::uint64_t>(MapKey::tile_elements / run), std::bit_ceil<std::uint64_t>(length)));
    tile.rows = MapKey::tile_elements / tile.columns / tile.band * tile.band;
  } else if (const auto tiles = ceil_div<int64_t>(length, most_columns); tiles <= 4) {
    // Short rows are divided evenly, so that no tile is nearly empty.
    tile.columns = gpu::round_up(static_cast<int>(ceil_div(length, tiles)), column_step);
    tile.rows = tile.band = std::max(MapKey::tile_elements / tile.columns / usual_side, 1) * usual_side;
  }
  // Two vectors are a sector of memory, which two blocks should not share.
  if (length % width != 0) tile.alignment = length > tile.columns ? 2 * width : width;
  return tile;
}

/// Where the result's rows are very short, or what is transposed is small, a block's elements lie together anyway, and
/// the L1 cache does the job.
view::MapTile choose_tile(const Nest& nest, int width) {
  constexpr int least_length = 8, most_cached = 256;
  for (std::size_t tensor = 1; tensor < nest[0].strides.size(); ++tensor) {
    const int split = transposed_dimension(nest, tensor);
    const int64_t length = elements_before(nest, split), run = nest[split].size;
    if (length >= least_length && length * run > most_cached) return tile_for(split, length, run, width);
  }
  return {};
}

void choose_reaches(const Nest& nest, std::span<const Walk> walks, MapKey& key) {
  const auto& [rank, width, tile] = key.shape;
  int staged = 0;
  for (std::size_t tensor = 0; tensor < walks.size(); ++tensor) {
    const Walk& walk = walks[tensor];
    Reach reach = is_flat(nest, walk, tensor, width) ? Reach::flat : reach_along_rows(nest, walk, tensor, width);
    if (tensor > 0 && tile.split > 0 && transposed_dimension(nest, tensor) == tile.split &&
        ++staged * tile.staged_bytes() <= most_staged_bytes)
      reach = has_vectors(nest, walk, tensor, width, tile.split) ? Reach::staged_vector : Reach::staged;
    key.views.push_back({walk.element, reach, 0});
  }
}

void plan_launch(const Nest& nest, IndexMap& map) {
  const view::MapShape& shape = map.key.shape;
  view::MapExtent& extent = map.extent;
  extent.elements = elements_before(nest, nest.size());
  if (shape.tile.split == 0) {
    const int block_elements = view::kMapThreads * shape.width * shape.repeats(static_cast<int>(map.data.size()) - 1);
    map.launch = {.grid = ceil_div<unsigned>(extent.elements, block_elements), .block = view::kMapThreads};
    return;
  }
  extent.columns = elements_before(nest, shape.tile.split);
  extent.rows = extent.elements / extent.columns;
  extent.tiles_of_a_row = view::Radix::of(ceil_div<int64_t>(extent.columns, shape.tile.columns));
  map.launch = {.grid = extent.tiles_of_a_row.size * ceil_div<unsigned>(extent.rows, shape.tile.rows),
                .block = view::kMapTileThreads};
}

}  // namespace

Walk Walk::in_order(const Tensor& tensor) { return repeated(tensor, tensor.sizes); }

Walk Walk::repeated(const Tensor& tensor, const Sizes& shape) {
  Walk walk{tensor.data, element_of(tensor)};
  for (int d = 0; d < 4; ++d) {
    append(walk, tensor.sizes.at(d), tensor.strides.at(d));
    append(walk, shape.at(d) / tensor.sizes.at(d), 0);
  }
  return walk;
}

std::optional<IndexMap> index_map(std::span<const Walk> walks) {
  std::optional<Nest> common = common_nest(walks);
  if (!common) return std::nullopt;
  const Nest nest = simplified(std::move(*common));
  if (nest.size() > MapKey::most_dimensions) return std::nullopt;

  const int width = width_of(nest, walks);
  IndexMap map{{.shape = {static_cast<int>(nest.size()), width, choose_tile(nest, width)}}};
  for (const Dimension& dimension : nest) map.sizes.push_back(view::Radix::of(dimension.size));
  for (const Walk& walk : walks) map.data.push_back(walk.data);
  choose_reaches(nest, walks, map.key);
  plan_launch(nest, map);
  for (std::size_t tensor = 0; tensor < walks.size(); ++tensor) {
    for (std::size_t d = 0; d < nest.size(); ++d) {
      map.strides.push_back(static_cast<int>(nest[d].strides[tensor]));
      if (map.strides.back() != 0) map.key.views[tensor].dimensions |= 1U << d;
    }
  }
  return map;
}

}  // namespace kiln::ops
