// Orders, choices and sums of long rows.
#include <cmath>
#include <numeric>

#include "ops/harness.hpp"
#include "ops/sort/order.hpp"
#include "ops/sort/picked_mask.hpp"
#include "ops/sort/running_sum.hpp"
#include "ops/sort/visible_keys.hpp"

namespace kiln::test {
namespace {

using enum Format;
using std::int64_t;

/// Numbers of either sign that are far from their order. With few levels there are many ties.
const Mirror& scrambled(Trial& t, const Index& sizes, int64_t levels) {
  return t.blank(f32, sizes).fill([=](const Index& i) {
    const int64_t level = (i[0] * 7919 + i[1] * 104729 + i[2] * 31) % levels;
    const auto centred = level - levels / 2;
    return level == 1 ? -HUGE_VAL : static_cast<double>(centred) / 8;
  });
}

/// The first `count` columns of each row of x in order, row after row.
std::vector<int64_t> order_of(const Mirror& x, int64_t count, bool upwards, bool by_column) {
  std::vector<int64_t> all;
  const int64_t length = x.sizes()[0];
  for (auto row = x.values().begin(); row != x.values().end(); row += length) {
    std::vector<int64_t> columns(length);
    std::iota(columns.begin(), columns.end(), 0);
    std::ranges::stable_sort(columns,
                             [&](int64_t a, int64_t b) { return upwards ? row[a] < row[b] : row[a] > row[b]; });
    if (by_column) std::sort(columns.begin(), columns.begin() + count);
    all.insert(all.end(), columns.begin(), columns.begin() + count);
  }
  return all;
}

Expected in_turn(std::vector<int64_t> values) {
  return
      [values = std::move(values), next = 0](const Index&) mutable { return static_cast<double>(values.at(next++)); };
}

Case sorting(const char* name, Index sizes, int64_t levels, bool upwards) {
  return {name, [=](Trial& t) -> ops::Operation {
            const Mirror &x = scrambled(t, sizes, levels), &y = t.blank(Integer::i32, sizes);
            t.expect(y, in_turn(order_of(x, sizes[0], upwards, false)), 0);
            return ops::Sort{y, x, upwards};
          }};
}

Case choosing(const char* name, Index sizes, int64_t levels, int64_t k, bool by_column = true) {
  return {name, [=](Trial& t) -> ops::Operation {
            const Mirror &x = scrambled(t, sizes, levels), &y = t.blank(Integer::i32, {k, sizes[1], sizes[2], 1});
            t.expect(y, in_turn(order_of(x, k, false, by_column)), 0);
            return ops::TopK{y, x};
          }};
}

/// Eighths add up exactly, in any order.
const Mirror& eighths(Trial& t, const Index& sizes) {
  return t.blank(f32, sizes).fill([](const Index& i) { return static_cast<double>((i[0] * 37 + i[1]) % 23 - 10) / 8; });
}

Case running_sums(const char* name, Index sizes) {
  return {name, [=](Trial& t) -> ops::Operation {
            const Mirror& x = eighths(t, sizes);
            t.expect(
                x, [&x, sum = 0.0](const Index& i) mutable { return sum = (i[0] > 0 ? sum : 0) + x(i); }, 0);
            return ops::RunningSum{x, x};
          }};
}

Case total(const char* name, int64_t length) {
  return {name, [=](Trial& t) -> ops::Operation {
            const Mirror &x = eighths(t, {length, 1, 1, 1}), &y = t.blank(f32, {1, 1, 1, 1});
            t.expect(
                y, [&x](const Index&) { return std::reduce(x.values().begin(), x.values().end()); }, 0);
            return ops::Total{y, x};
          }};
}

ops::Operation count_of_equals(Trial& t) {
  const auto remainders = [&](int64_t divisor) -> const Mirror& {
    return t.blank(Integer::i32, {3000, 1, 1, 1}).fill([=](const Index& i) { return i[0] % divisor; });
  };
  const Mirror& y = t.blank(Integer::i64, {1, 1, 1, 1}, Layout::dense);
  t.expect(
      y, [](const Index&) { return 3000 / 15 * 3; }, 0);
  return ops::CountEqual{y, remainders(3), remainders(5)};
}

/// Pick p has the cells 3p to 3p + 2, and is dead if it is a multiple of 5. Some picks and extras are out of range.
ops::Operation mask_of_picked_blocks(Trial& t) {
  constexpr int64_t cells = 9000, blocks = 2900;
  const auto pick = [](int64_t i, int64_t row) { return (i * 97 + row * 13) % (blocks + 100) - 50; };
  const auto numbers = [&](Index sizes, const Expected& value) -> const Mirror& {
    return t.blank(Integer::i32, sizes).fill(value);
  };
  const Mirror &mask = t.random(f16, {cells, 3, 1, 1}), &y = t.blank(f16, {cells, 3, 2, 1});
  t.expect(
      y,
      [=, &mask](const Index& i) {
        bool shown = i[0] == cells - 1;
        for (int64_t p = 0; p < 40; ++p)
          shown = shown || (pick(p, i[1]) == i[0] / 3 && i[0] / 3 < blocks && i[0] / 3 % 5 != 0);
        return shown ? mask(i) : -HUGE_VAL;
      },
      0);
  return ops::PickedMask{
      y,
      mask,
      numbers({40, 3, 2, 1}, [=](const Index& i) { return pick(i[0], i[1]); }),
      t.blank(f32, {blocks, 3, 2, 1}).fill([](const Index& i) { return i[0] % 5 == 0 ? -HUGE_VAL : 1; }),
      numbers({3, blocks, 1, 1}, [](const Index& i) { return 3 * i[1] + i[0]; }),
      numbers({2, 3, 2, 1}, [](const Index& i) { return cells - 1 + i[0]; })};
}

/// Row r shows every 37 + 200r-th key, so the first has more than there is room for.
ops::Operation visible_keys(Trial& t) {
  constexpr int64_t keys = 20011, room = 96;
  const auto key_at = [](const Index& i) { return i[0] * (37 + 200 * i[1]); };
  const auto bias = [](int64_t key) { return static_cast<double>(key % 64); };
  const Mirror& mask = t.blank(f16, {keys, 3, 1, 1}, Layout::dense).fill([=](const Index& i) {
    return i[0] % key_at({1, i[1]}) == 0 ? bias(i[0]) : -HUGE_VAL;
  });
  const Mirror &cells = t.blank(Integer::i32, {room, 3, 1, 1}, Layout::dense),
               &biases = t.blank(f16, {room, 3, 1, 1}, Layout::dense);
  t.expect(
      cells, [=](const Index& i) { return key_at(i) < keys ? keys - key_at(i) : -1; }, 0);
  t.expect(
      biases, [=](const Index& i) { return key_at(i) < keys ? bias(key_at(i)) : -HUGE_VAL; }, 0);
  return ops::VisibleKeys{
      cells, biases, mask,
      t.blank(Integer::i32, {keys, 1, 1, 1}, Layout::dense).fill([](const Index& i) { return keys - i[0]; })};
}

std::vector<Case> cases() {
  return {sorting("short_rows_upwards", {37, 3, 2, 1}, 11, true),
          sorting("one_run", {2047, 2, 1, 1}, 100003, false),
          sorting("two_rounds_of_merging", {20011, 2, 1, 1}, 1009, false),
          choosing("greatest_of_short_rows", {33, 5, 2, 1}, 7, 1),
          choosing("greatest_of_a_vocabulary", {50021, 2, 1, 1}, 30011, 1),
          choosing("all_of_a_row", {5, 3, 1, 1}, 3, 5),
          choosing("top_of_one_part", {1000, 3, 2, 1}, 100003, 40),
          choosing("top_with_ties_in_rounds", {40961, 2, 1, 1}, 307, 400),
          choosing("top_half_by_sorting", {17000, 1, 1, 1}, 100003, 8500, false),
          running_sums("short_running_sums", {131, 3, 2, 1}),
          running_sums("running_sums_of_one_block", {5003, 2, 1, 1}),
          running_sums("running_sums_in_parts", {20485, 2, 1, 1}),
          total("short_total", 77),
          total("total_in_parts", 40003),
          {"count_of_equals", count_of_equals},
          {"mask_of_picked_blocks", mask_of_picked_blocks},
          {"visible_keys", visible_keys}};
}

INSTANTIATE_TEST_SUITE_P(Sort, Operations, testing::ValuesIn(cases()), name_of);

}  // namespace
}  // namespace kiln::test
