// Rows of tables, rope, and the steps around a mixture of experts.
#include <cmath>

#include "ops/experts/combine.hpp"
#include "ops/experts/routing.hpp"
#include "ops/harness.hpp"
#include "ops/rope/rope.hpp"
#include "ops/rows/table.hpp"

namespace kiln::test {
namespace {

using enum Format;
using std::int64_t;

/// Row i of an operation has the number 3 * i.
const Mirror& every_third(Trial& t, int64_t count) {
  return t.blank(Integer::i32, {count, 1, 1, 1}).fill([](const Index& i) { return 3 * i[0]; });
}

ops::Operation rows_from_blocks(Trial& t) {
  const Mirror &table = t.random(q4_0, {96, 11, 1, 1}), &y = t.blank(f32, {96, 4, 1, 1});
  t.expect(
      y,
      [&table](const Index& i) {
        return table({i[0], 3 * i[1]});
      },
      0);
  return ops::GetRows{y, {table}, every_third(t, 4)};
}

ops::Operation rows_into_a_cache(Trial& t) {
  const Mirror &table = t.random(f16, {68, 11, 2, 1}), &x = t.random(f32, {68, 4, 2, 1});
  t.expect(
      table,
      [&](const Index& i) {
        return i[1] % 3 == 0 ? x({i[0], i[1] / 3, i[2]}) : table(i);
      },
      0);
  return ops::SetRows{table, x, every_third(t, 4)};
}

ops::Operation added_rows(Trial& t) {
  const Mirror &table = t.random(f32, {68, 11, 1, 1}), &x = t.random(f32, {68, 4, 1, 1});
  t.expect(x, [&](const Index& i) { return x(i) + table({i[0], 3 * i[1]}); });
  return ops::AddRows{x, x, table, every_third(t, 4)};
}

ops::Operation rotation(Trial& t) {
  const Mirror &x = t.random(f32, {64, 3, 2, 1}), &y = t.blank(f32, x.sizes());
  t.expect(
      y,
      [&x](const Index& i) {
        const double angle =
            3 * static_cast<double>(i[2]) * std::pow(10000, static_cast<double>(i[0] - i[0] % 2) / -64);
        return x(i) * std::cos(angle) + x({i[0] ^ 1, i[1], i[2]}) * std::sin(i[0] % 2 == 0 ? -angle : angle);
      },
      1e-5);
  return ops::Rope{{.parts = {{y, x}}, .positions = every_third(t, 2)}};
}

/// The bias outweighs the scores, so each token takes the last experts, the last one first.
ops::Operation biased_choice(Trial& t) {
  const Mirror &logits = t.random(f32, {40, 3, 1, 1}),
               &bias = t.blank(f32, {40, 1, 1, 1}).fill([](const Index&i) { return 2 * i[0]; });
  const Mirror &experts = t.blank(Integer::i32, {4, 3, 1, 1}), &weights = t.blank(f32, experts.sizes());
  t.expect(
      experts, [](const Index& i) { return 39 - i[0]; }, 0);
  t.expect(weights, [&logits](const Index& i) { return 1 / (1 + std::exp(-logits({39 - i[0], i[1]}))); });
  return ops::Routing{{experts, weights, logits, bias, Scoring::sigmoid}};
}

/// The best experts lie in different warps, and two of them tie.
ops::Operation choice_with_a_shared_gate(Trial& t) {
  constexpr std::array<int, 6> best{200, 7, 131, 33, 255, 34};
  const Mirror& logits = t.blank(f32, {256, 3, 1, 1}).fill([=](const Index& i) {
    const auto rank = std::ranges::find(best, i[0]) - best.begin();
    return rank == 2 ? -1 : -rank;
  });
  const Mirror &x = t.random(f32, {2052, 3, 1, 1}, Layout::dense),
               &a = t.random(f32, {2052, 1, 1, 1}, Layout::dense, 0.02);
  const Mirror &experts = t.blank(Integer::i32, {6, 3, 1, 1}), &gate = t.blank(f32, {1, 3, 1, 1});
  t.expect(
      experts, [=](const Index& i) { return best.at(i[0]); }, 0);
  t.expect(gate, [&](const Index& i) { return sum_of(2052, [&](std::int64_t k) { return a({k}) * x({k, i[1]}); }); });
  return ops::Routing{{.experts = experts, .logits = logits, .scoring = Scoring::none}, {gate, x, a}};
}

ops::Operation weighted_sum(Trial& t) {
  const Mirror &x = t.random(f32, {68, 4, 3, 1}), &weights = t.random(f32, {4, 3, 1, 1}),
               &y = t.blank(f32, {68, 3, 1, 1});
  t.expect(y, [&](const Index& i) {
    return sum_of(4, [&](int64_t slot) { return x({i[0], slot, i[1]}) * weights({slot, i[1]}); });
  });
  return ops::CombineExperts{y, x, weights};
}

/// More slots than are loaded at once.
ops::Operation sum_with_gains_and_a_shared_expert(Trial& t) {
  const Mirror &x = t.random(f32, {68, 10, 3, 1}), &weights = t.random(f32, {10, 3, 1, 1});
  const Mirror &y = t.random(f32, {68, 3, 1, 1}), &shared = t.random(f32, y.sizes());
  const Mirror &gate = t.random(f32, {1, 3, 1, 1}), &gains = t.random(f32, {40, 1, 1, 1}, Layout::dense);
  const Mirror& experts = t.blank(Integer::i32, weights.sizes()).fill([](const Index& i) { return 4 * i[0] + i[1]; });
  t.expect(y, [&](const Index& i) {
    const auto term = [&](int64_t slot) {
      return x({i[0], slot, i[1]}) * weights({slot, i[1]}) * gains({4 * slot + i[1]});
    };
    return sum_of(10, term) + shared(i) / (1 + std::exp(-gate({0, i[1]}))) + y(i);
  });
  return ops::CombineExperts{y, x, weights, y, shared, gate, gains, experts};
}

std::vector<Case> cases() {
  return {{"rows_from_blocks", rows_from_blocks},
          {"rows_into_a_cache", rows_into_a_cache},
          {"added_rows", added_rows},
          {"rotation", rotation},
          {"biased_choice", biased_choice},
          {"choice_with_a_shared_gate", choice_with_a_shared_gate},
          {"weighted_sum", weighted_sum},
          {"sum_with_gains_and_a_shared_expert", sum_with_gains_and_a_shared_expert}};
}

INSTANTIATE_TEST_SUITE_P(Rows, Operations, testing::ValuesIn(cases()), name_of);

}  // namespace
}  // namespace kiln::test
