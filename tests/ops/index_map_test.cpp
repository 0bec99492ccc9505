// The index maps that the emitter is given, followed on the host.
#include "ops/map/index_map.hpp"

#include <random>
#include <set>

#include "ops/tensors.hpp"

namespace kiln::test {
namespace {

using gpu::view::Reach;
using ops::Walk;
using std::int64_t;

/// Of f32, with its dimensions in any order, and now and then a gap after one.
Tensor scrambled(const Index& sizes, std::mt19937& random) {
  std::array order{0, 1, 2, 3};
  std::ranges::shuffle(order, random);
  Tensor tensor = imagined(Format::f32, {1});
  tensor.sizes = sizes;
  int64_t stride = 4;
  for (const int d : order) {
    tensor.strides.at(d) = stride;
    stride *= sizes.at(d) + (random() % 4 == 0 ? 1 : 0);
  }
  return tensor;
}

int64_t offset_in(const Tensor& tensor, const Index& index) {
  int64_t bytes = 0;
  for (int d = 0; d < 4; ++d) bytes += index.at(d) % tensor.sizes.at(d) * tensor.strides.at(d);
  return bytes / 4;
}

int64_t offset_in(const ops::IndexMap& map, std::size_t tensor, unsigned number) {
  int64_t offset = 0;
  for (std::size_t d = 0; d < map.sizes.size(); number = map.sizes[d++].outer(number)) {
    if ((map.key.views[tensor].dimensions >> d & 1U) != 0)
      offset += int64_t{map.sizes[d].inner(number)} * map.strides[tensor * map.sizes.size() + d];
  }
  return offset;
}

std::optional<ops::IndexMap> map_of(const Tensor& y, const Tensor& x) {
  return ops::index_map(std::array{Walk::in_order(y), Walk::repeated(x, y.sizes)}, 36 << 10);
}

TEST(IndexMap, PairsEachElementOfTheResultWithItsOwnOfTheInput) {
  std::mt19937 random(1);
  std::set<Reach> reached;
  for (int round = 0; round < 2000 && !HasFailure(); ++round) {
    Index part{}, sizes{};
    for (int d = 0; d < 4; ++d) {
      part.at(d) = std::array{1, 1, 2, 3, 4, 5, d < 2 ? 64 : 5}.at(random() % 7);
      sizes.at(d) = part.at(d) * std::array{1, 1, 1, 2, 4}.at(random() % 5);
    }
    if (ops::elements_of({.sizes = sizes}) > 5000) continue;
    const Tensor y = scrambled(sizes, random), x = scrambled(part, random);
    const ops::IndexMap map = map_of(y, x).value_or(ops::IndexMap{});
    std::vector<std::pair<int64_t, int64_t>> wanted, found;
    each_index(sizes, [&](const Index& i) { wanted.emplace_back(offset_in(y, i), offset_in(x, i)); });
    for (unsigned i = 0; i < map.extent.elements; ++i) found.emplace_back(offset_in(map, 0, i), offset_in(map, 1, i));
    std::ranges::sort(wanted);
    ASSERT_TRUE(found == wanted) << "round " << round;
    reached.insert(map.key.views[1].reach);
  }
  EXPECT_EQ(reached.size(), 7) << "the draws must reach every way to read a tensor";
}

/// Does what the kernel's blocks do, with each element's offset for its value. Gives what each result would hold.
template <int Width>
std::vector<int64_t> gathered_by_boxes(const ops::IndexMap& map, int bytes) {
  constexpr int rank = ops::MapKey::most_dimensions;
  constexpr int64_t nothing = -1, twice = -2;
  const gpu::view::Radix one = gpu::view::Radix::of(1);
  const gpu::view::BoxExtent& extent = map.extent.box;
  auto [sizes, sides] = std::pair(map.sizes, map.sides);
  std::vector strides(map.strides.begin() + std::ssize(sizes), map.strides.end());
  sizes.resize(rank, one), sides.resize(rank, {one, 1, {1, 0}, 0}), strides.resize(rank);
  const auto input = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(map.data[1]));
  std::vector results(map.extent.elements, nothing);
  for (unsigned block = 0; block < map.launch.grid.x; ++block) {
    const gpu::view::Box<rank> box(map.key.shape.box, extent, sides.data(), sizes.data(), strides.data(), bytes, block);
    std::vector shared(extent.bytes / bytes, nothing);
    for (unsigned item = 0; item < extent.chunks + 5; ++item) {
      const auto chunk = box.chunk(item, input);
      if (!chunk.exists) continue;
      EXPECT_EQ((input + chunk.from) % 16 + chunk.to % 16, 0);
      for (int i = 0; i < 16 / bytes; ++i) shared.at(chunk.to / bytes + i) = chunk.from / bytes + i;
    }
    for (unsigned item = 0; item < extent.vectors + 5; ++item) {
      const auto vector = box.vector(item, Width);
      unsigned addresses[Width];
      box.find(addresses, vector, vector.first <= 0 && vector.end >= Width, input);
      for (int i = std::max(vector.first, 0); i < std::min(vector.end, Width); ++i) {
        int64_t& result = results.at(vector.number + i);
        result = result == nothing ? shared.at(addresses[i] / bytes) : twice;
      }
    }
  }
  return results;
}

TEST(IndexMap, BoxesGatherEachElementOnce) {
  std::mt19937 random(2);
  int boxed = 0, aligned = 0;
  for (int round = 0; round < 1500 && !HasFailure(); ++round) {
    Index sizes{};
    for (int64_t& size : sizes)
      size = std::array{1, 1, 2, 3, 4, 7, 16, 33, 65, 128, 391, 1021, 20011}.at(random() % 13);
    if (ops::elements_of({.sizes = sizes}) > 300000) continue;
    const Format format = round % 2 == 0 ? Format::f16 : Format::f32;
    const int bytes = format == Format::f16 ? 2 : 4;
    Tensor x = scrambled(sizes, random);
    x.type = format;
    x.data = static_cast<std::byte*>(x.data) + random() % 8 * bytes;
    for (int64_t& stride : x.strides) stride = stride / 4 * bytes;
    const Tensor y = round % 5 == 0 ? scrambled(sizes, random) : ops::reshaped(imagined(format, {1}), sizes);
    const ops::IndexMap map = map_of(y, x).value_or(ops::IndexMap{});
    if (map.key.shape.box.run_rank == 0) continue;
    ++boxed;
    aligned += map.extent.box.run_alignment > 1 ? 1 : 0;
    const int width = map.key.shape.width;
    const auto found = (width == 8   ? gathered_by_boxes<8>
                        : width == 4 ? gathered_by_boxes<4>
                                     : gathered_by_boxes<1>)(map, bytes);
    for (unsigned i = 0; i < found.size(); ++i) ASSERT_EQ(found[i], offset_in(map, 1, i)) << "round " << round;
  }
  EXPECT_GT(boxed, 300);
  EXPECT_GT(aligned, 50);
}

TEST(IndexMap, GivesOneKernelForEveryTokenCount) {
  std::set<ops::MapKey> keys;
  for (int64_t tokens = 2; tokens < 5000; tokens += 7)
    keys.insert(
        map_of(imagined(Format::f32, {4096, tokens}), imagined(Format::f32, {4096})).value_or(ops::IndexMap{}).key);
  ASSERT_EQ(keys.size(), 1);
  EXPECT_EQ(keys.begin()->shape.width, 4);
}

TEST(IndexMap, LeavesToTheGeneralKernelsWhatNeedsMoreThan31Bits) {
  const Tensor one = imagined(Format::f32, {1});
  EXPECT_TRUE(map_of(imagined(Format::f32, {1 << 15, 1 << 15}), one).has_value());
  EXPECT_FALSE(map_of(imagined(Format::f32, {1 << 16, 1 << 15}), one).has_value());
  Tensor far = imagined(Format::f32, {8, 2});
  far.strides[1] = int64_t{1} << 33;
  EXPECT_FALSE(map_of(far, one).has_value());
}

}  // namespace
}  // namespace kiln::test
