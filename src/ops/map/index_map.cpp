#include "ops/map/index_map.hpp"

#include <algorithm>
#include <limits>

#include "ops/aligned.hpp"
#include "ops/map/boxes.hpp"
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
/// Where an input's rows are ragged, wide vectors would spread each of a warp's loads over too many lines of the cache.
int width_of(const Nest& nest, std::span<const Walk> walks) {
  const auto widest = std::ranges::min(walks, {}, &Walk::element).element;
  bool is_narrow = false;
  for (std::size_t tensor = 1; tensor < walks.size(); ++tensor)
    is_narrow |= nest[0].strides[tensor] == 1 && nest[0].size % 8 != 0 && !is_flat(nest, walks[tensor], tensor, 1);
  for (const int width : {is_narrow ? 4 : vector_bytes / bytes_of(widest), 4}) {
    if (has_vectors(nest, walks[0], 0, width, 0) || is_flat(nest, walks[0], 0, width)) return width;
  }
  return 1;
}

/// Enough to keep memory busy, while the registers last.
int repeats_of(std::span<const Walk> walks, int width) {
  constexpr std::size_t many_tensors = 6;
  const int bytes = width == 1 ? 4 : bytes_of(std::ranges::min(walks, {}, &Walk::element).element);
  return std::max((walks.size() >= many_tensors ? 4 : 2 * vector_bytes / bytes) / width, 1);
}

/// The first input that gains by it is staged, and with it a few that lie just like it.
void launch_by_boxes(const Nest& nest, std::size_t model, int box_bytes, IndexMap& map) {
  constexpr int most_staged = 4;
  std::vector<view::MapView>& views = map.key.views;
  const int bytes = bytes_of(views[model].element);
  int staged = 0;
  for (std::size_t tensor = model; tensor < views.size() && staged < most_staged; ++tensor) {
    const auto agrees = [&](const Dimension& each) { return each.strides[tensor] == each.strides[model]; };
    if (bytes_of(views[tensor].element) != bytes || !std::ranges::all_of(nest, agrees)) continue;
    views[tensor].reach = Reach::staged;
    ++staged;
  }
  Boxes boxes =
      plan_boxes({nest, model, bytes, map.key.shape.width, views[0].reach == Reach::flat, box_bytes / staged});
  map.key.shape.box = boxes.shape;
  map.extent.box = boxes.extent;
  map.sides = std::move(boxes.sides);
  map.launch = {
      .grid = boxes.count, .block = view::kBoxThreads, .shared_bytes = staged * static_cast<int>(boxes.extent.bytes)};
}

void plan_launch(const Nest& nest, int box_bytes, IndexMap& map) {
  for (std::size_t tensor = 1; tensor < map.data.size(); ++tensor) {
    if (gains_by_boxes(nest, tensor)) return launch_by_boxes(nest, tensor, box_bytes, map);
  }
  const view::MapShape& shape = map.key.shape;
  const int block_elements = view::kMapThreads * shape.width * shape.repeats;
  map.sides.resize(nest.size());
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

std::optional<IndexMap> index_map(std::span<const Walk> walks, int box_bytes) {
  std::optional<Nest> common = common_nest(walks);
  if (!common) return std::nullopt;
  const Nest nest = simplified(std::move(*common));
  if (nest.size() > MapKey::most_dimensions) return std::nullopt;

  const int width = width_of(nest, walks);
  IndexMap map{{.shape = {static_cast<int>(nest.size()), width, repeats_of(walks, width), {}}}};
  map.extent.elements = elements_before(nest, nest.size());
  for (const Dimension& dimension : nest) map.sizes.push_back(view::Radix::of(dimension.size));
  for (std::size_t tensor = 0; tensor < walks.size(); ++tensor) {
    const Walk& walk = walks[tensor];
    const Reach reach = is_flat(nest, walk, tensor, width) ? Reach::flat : reach_along_rows(nest, walk, tensor, width);
    map.data.push_back(walk.data);
    map.key.views.push_back({walk.element, reach, 0});
    for (std::size_t d = 0; d < nest.size(); ++d) {
      map.strides.push_back(static_cast<int>(nest[d].strides[tensor]));
      if (map.strides.back() != 0) map.key.views[tensor].dimensions |= 1U << d;
    }
  }
  plan_launch(nest, box_bytes, map);
  return map;
}

}  // namespace kiln::ops
