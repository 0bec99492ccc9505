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
constexpr int tile_side = 64, least_tile_side = 8;
constexpr int most_staged = 2;  // their shared memory fits any GPU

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
      if (size > most_elements || end * size > most_elements || (reach += (size - 1) * std::abs(stride)) > most_offset)
        return std::nullopt;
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
int width_of(const Nest& nest, std::span<const Walk> walks, bool may_cross_rows) {
  const auto widest = std::ranges::min(walks, {}, &Walk::element).element;
  for (const int width : {vector_bytes / bytes_of(widest), 4}) {
    if (has_vectors(nest, walks[0], 0, width, 0) || (may_cross_rows && is_flat(nest, walks[0], 0, width))) return width;
  }
  return 1;
}

/// The dimension along which an input lies without gaps, if that is not the result's innermost one; else 0.
int transposed_dimension(const Nest& nest, std::size_t tensor) {
  if (std::abs(nest[0].strides[tensor]) <= 1) return 0;
  const auto found = std::ranges::find(nest, 1, [&](const Dimension& dimension) { return dimension.strides[tensor]; });
  return found != nest.end() ? static_cast<int>(found - nest.begin()) : 0;
}

/// Where both sides of a transposition are short, or the result's side is very short, a block's elements lie together
/// anyway, and the L1 cache does the job.
void choose_tiles(const Nest& nest, IndexMap& map) {
  for (std::size_t tensor = 1; tensor < map.data.size(); ++tensor) {
    const int split = transposed_dimension(nest, tensor);
    const int64_t inner = elements_before(nest, split), outer = nest[split].size;
    if (split == 0 || inner < least_tile_side || std::max(inner, outer) < tile_side) continue;
    const auto side = [](int64_t size) {
      return static_cast<int>(std::bit_ceil<std::uint64_t>(std::min<int64_t>(size, tile_side)));
    };
    map.key.shape.split = split;
    map.key.shape.inner = outer < tile_side ? view::kMapTileElements / side(outer) : side(inner);
    return;
  }
}

void plan_tiles(const Nest& nest, std::span<const Walk> walks, IndexMap& map) {
  view::MapShape& shape = map.key.shape;
  shape.width = width_of(nest, walks, false);
  int staged = 0;
  for (std::size_t tensor = 0; tensor < walks.size(); ++tensor) {
    const bool stages = tensor > 0 && transposed_dimension(nest, tensor) == shape.split && staged++ < most_staged;
    const Walk& walk = walks[tensor];
    Reach reach = reach_along_rows(nest, walk, tensor, shape.width);
    if (stages)
      reach = has_vectors(nest, walk, tensor, shape.width, shape.split) ? Reach::staged_vector : Reach::staged;
    map.key.views.push_back({walk.element, reach, 0});
  }
  view::MapExtent& extent = map.extent;
  extent.inner = elements_before(nest, shape.split);
  extent.outer = extent.elements / extent.inner;
  extent.inner_tiles = view::Radix::of(ceil_div<int64_t>(extent.inner, shape.inner));
  map.launch = {.grid = extent.inner_tiles.size * ceil_div<unsigned>(extent.outer, shape.outer()),
                .block = view::kMapTileThreads};
}

void plan_in_order(const Nest& nest, std::span<const Walk> walks, IndexMap& map) {
  view::MapShape& shape = map.key.shape;
  shape.width = width_of(nest, walks, true);
  for (std::size_t tensor = 0; tensor < walks.size(); ++tensor) {
    const Walk& walk = walks[tensor];
    const bool flat = is_flat(nest, walk, tensor, shape.width);
    map.key.views.push_back({walk.element, flat ? Reach::flat : reach_along_rows(nest, walk, tensor, shape.width), 0});
  }
  const int block_elements = view::kMapThreads * shape.width * shape.repeats(static_cast<int>(walks.size()) - 1);
  map.launch = {.grid = ceil_div<unsigned>(map.extent.elements, block_elements), .block = view::kMapThreads};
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

  IndexMap map{{.shape = {.rank = static_cast<int>(nest.size()), .width = 1, .split = 0, .inner = 0}}};
  map.extent.elements = elements_before(nest, nest.size());
  for (const Dimension& dimension : nest) map.sizes.push_back(view::Radix::of(dimension.size));
  for (const Walk& walk : walks) map.data.push_back(walk.data);
  choose_tiles(nest, map);
  map.key.shape.split > 0 ? plan_tiles(nest, walks, map) : plan_in_order(nest, walks, map);
  for (std::size_t tensor = 0; tensor < walks.size(); ++tensor) {
    for (std::size_t d = 0; d < nest.size(); ++d) {
      map.strides.push_back(static_cast<int>(nest[d].strides[tensor]));
      if (map.strides.back() != 0) map.key.views[tensor].dimensions |= 1U << d;
    }
  }
  return map;
}

}  // namespace kiln::ops
