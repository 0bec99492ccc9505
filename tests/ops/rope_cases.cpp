// Rope in sections, where a token has four positions, and the Hadamard matrices of quantised caches.
#include <bit>
#include <cmath>

#include "ops/harness.hpp"
#include "ops/rope/hadamard.hpp"
#include "ops/rope/turns.hpp"

namespace kiln::test {
namespace {

using ops::Sectioning;

/// `lists` has a digit for each pair, which says by which position it turns.
Case in_sections(const char* name, Sectioning sectioning, std::array<int, 4> sections, const std::string& lists,
                 bool backwards = false) {
  return {name, [=](Trial& t) -> ops::Operation {
            const std::int64_t pairs = std::ssize(lists);
            const Mirror &x = t.random(Format::f32, {2 * pairs + 8, 3, 5, 2}), &y = t.blank(Format::f32, x.sizes());
            const Mirror& positions =
                t.blank(Integer::i32, {20, 1, 1, 1}).fill([](const Index& i) { return 131071 - 6007 * i[0]; });
            t.expect(
                y,
                [=, &x, &positions](const Index& i) {
                  if (i[0] >= 2 * pairs) return x(i);
                  const std::int64_t pair = i[0] % pairs;
                  const auto in_section = pair - static_cast<std::int64_t>(lists.find(lists[pair]));
                  const double steps =
                      static_cast<double>(sectioning == Sectioning::restarting ? 2 * in_section : pair);
                  const double angle = positions({5L * (lists[pair] - '0') + i[2]}) *
                                       std::pow(10000, -steps / static_cast<double>(pairs));
                  const double partner = x({(i[0] + pairs) % (2 * pairs), i[1], i[2], i[3]});
                  return x(i) * std::cos(angle) + ((i[0] < pairs) != backwards ? -1 : 1) * partner * std::sin(angle);
                },
                2e-5);
            return ops::Rope{
                {.parts = {{y, x}}, .positions = positions, .dimensions = static_cast<int>(2 * pairs), .neox = true},
                sectioning,
                sections,
                backwards};
          }};
}

/// Element i of the product of each run of `side` elements.
double times_hadamard(const Expected& x, Index i, std::int64_t side) {
  const std::int64_t row = i[0] % side, first = i[0] - row;
  return sum_of(side,
                [&](std::int64_t column) {
                  i[0] = first + column;
                  return (std::popcount(static_cast<unsigned>(row & column)) % 2 == 0 ? 1 : -1) * x(i);
                }) /
         std::sqrt(side);
}

Case hadamard_alone(int side) {
  return {"hadamard_of_" + std::to_string(side), [=](Trial& t) -> ops::Operation {
            const Mirror &x = t.random(Format::f32, {side, 3, 5, 1}, Layout::dense),
                         &y = t.blank(Format::f32, x.sizes(), Layout::dense);
            t.expect(y, [=, &x](const Index& i) { return times_hadamard(std::cref(x), i, side); });
            return ops::Hadamard{y, x, side};
          }};
}

ops::Operation turned_and_spread(Trial& t) {
  const Mirror &q = t.random(Format::f32, {192, 3, 5, 1}), &v = t.random(Format::f32, {320, 2, 5, 1});
  const Mirror &y = t.blank(Format::f32, q.sizes()), &w = t.blank(Format::f16, v.sizes());
  const Mirror& positions = t.blank(Integer::i32, {5, 1, 1, 1}).fill([](const Index& i) { return 77 * i[0]; });
  const Expected turned = [&](const Index& i) {
    if (i[0] >= 64) return q(i);
    const double angle = positions({i[2]}) * std::pow(10000, -static_cast<double>(i[0] - i[0] % 2) / 64);
    return q(i) * std::cos(angle) + (i[0] % 2 == 0 ? -1 : 1) * q({i[0] ^ 1, i[1], i[2]}) * std::sin(angle);
  };
  t.expect(
      y, [=](const Index& i) { return times_hadamard(turned, i, 64); }, 2e-5);
  t.expect(w, [&](const Index& i) { return times_hadamard(std::cref(v), i, 32); });
  ops::Rope rope{{.parts = {{y, q}, {.y = w, .x = v, .rotate = false}}, .positions = positions, .dimensions = 64}};
  rope.hadamard = {64, 32};
  return rope;
}

/// The last columns do not turn.
ops::Operation table_of_turns(Trial& t) {
  const Mirror& y = t.blank(Format::f32, {64, 5, 1, 1}, Layout::dense);
  const Mirror& positions =
      t.blank(Integer::i32, {5, 1, 1, 1}).fill([](const Index& i) { return 131071 - 6007 * i[0]; });
  const Mirror& factors = t.blank(Format::f32, {20, 1, 1, 1}).fill([](const Index& i) { return 1 + i[0] % 3; });
  t.expect(
      y,
      [&](const Index& i) {
        const std::int64_t pair = i[0] / 2;
        const double angle =
            pair < 20 ? positions({i[1]}) * std::pow(10000, -static_cast<double>(pair) / 20) / factors({pair}) : 0;
        return (pair < 20 ? 2 : 1) * (i[0] % 2 == 0 ? std::cos(angle) : std::sin(angle));
      },
      2e-5);
  ops::Turns turns{y, {{.parts = {}, .positions = positions, .dimensions = 40}}};
  turns.rope.frequency_factors = factors;
  turns.rope.attention_factor = 2;
  return turns;
}

std::vector<Case> cases() {
  return {hadamard_alone(64),
          hadamard_alone(256),
          hadamard_alone(1024),
          {"turned_and_spread", turned_and_spread},
          {"table_of_turns", table_of_turns},
          in_sections("consecutive_sections", Sectioning::consecutive, {3, 0, 5, 2}, "0002222233000222"),
          in_sections("interleaved_sections", Sectioning::interleaved, {5, 4, 3, 1}, "0120120120130012"),
          in_sections("restarting_sections", Sectioning::restarting, {5, 5, 5, 5}, "0000011111"),
          in_sections("backwards", Sectioning::consecutive, {4, 4, 0, 0}, "00001111", true)};
}

INSTANTIATE_TEST_SUITE_P(Rope, Operations, testing::ValuesIn(cases()), name_of);

}  // namespace
}  // namespace kiln::test
