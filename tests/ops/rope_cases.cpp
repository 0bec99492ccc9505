// Rope in sections, where a token has four positions.
#include <cmath>

#include "ops/harness.hpp"
#include "ops/rope/rope.hpp"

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

std::vector<Case> cases() {
  return {in_sections("consecutive_sections", Sectioning::consecutive, {3, 0, 5, 2}, "0002222233000222"),
          in_sections("interleaved_sections", Sectioning::interleaved, {5, 4, 3, 1}, "0120120120130012"),
          in_sections("restarting_sections", Sectioning::restarting, {5, 5, 5, 5}, "0000011111"),
          in_sections("backwards", Sectioning::consecutive, {4, 4, 0, 0}, "00001111", true)};
}

INSTANTIATE_TEST_SUITE_P(Rope, Operations, testing::ValuesIn(cases()), name_of);

}  // namespace
}  // namespace kiln::test
