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
  return ops::index_map(std::array{Walk::in_order(y), Walk::repeated(x, y.sizes)});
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
  EXPECT_EQ(reached.size(), 8) << "the draws must reach every way to read a tensor";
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
