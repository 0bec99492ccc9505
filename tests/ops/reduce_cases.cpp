// Norms, softmax and sums.
#include <cmath>

#include "ops/chain_reference.hpp"
#include "ops/harness.hpp"
#include "ops/reduce/norm.hpp"
#include "ops/reduce/softmax.hpp"
#include "ops/reduce/sum.hpp"

namespace kiln::test {
namespace {

using enum ops::Function;
using enum Format;
using std::int64_t;

/// What a statistic makes of the element at an index.
double normed(ops::Statistic statistic, const Expected& value, int64_t length, const Index& i, double epsilon) {
  const auto at = [&](int64_t column) { return value({column, i[1], i[2], i[3]}); };
  const auto count = static_cast<double>(length);
  const double mean = statistic == ops::Statistic::variance ? sum_of(length, at) / count : 0;
  const double squares = sum_of(length, [&](int64_t column) { return std::pow(at(column) - mean, 2); });
  if (statistic == ops::Statistic::length) return value(i) / std::max(std::sqrt(squares), epsilon);
  return (value(i) - mean) / std::sqrt(squares / count + epsilon);
}

Case plain_norm(const char* name, ops::Statistic statistic, float epsilon) {
  return {name, [=](Trial& t) -> ops::Operation {
            const Mirror& x = t.random(f32, {132, 3, 2, 2});
            t.expect(x, [=, &x](const Index& i) { return normed(statistic, std::cref(x), 132, i, epsilon); });
            return ops::Norm{x, x, statistic, epsilon};
          }};
}

ops::Operation norm_of_long_rows(Trial& t) {
  constexpr int64_t length = 41000;  // whole periods of the values, whose mean is 3 and whose variance is 2
  const Mirror& x = t.blank(f32, {length, 2, 1, 1}).fill([](const Index& i) { return 1 + (i[0] + i[1]) % 5; });
  t.expect(x, [&x](const Index& i) { return (x(i) - 3) / std::sqrt(2.25); });
  return ops::Norm{x, x, ops::Statistic::variance, 0.25F};
}

/// In place, with the sum stored over an operand.
ops::Operation norm_between_chains(Trial& t) {
  const Index sizes{136, 3, 2, 1};
  const Mirror &x = t.random(f32, sizes), &up = t.random(f32, sizes), &weight = t.random(f32, {136, 1, 1, 1});
  const CheckedChain before = CheckedChain().then(silu).then(multiply, &up);
  const CheckedChain after =
      CheckedChain().then(scale, nullptr, 0.5F, 1).then(tanh).then(relu).then(square).then(add, &t.random(f32, sizes));
  const Expected sum = [=, &x](const Index& i) { return before.of(x(i), i); };
  t.expect(up, sum);
  t.expect(x, [=, &weight](const Index& i) {
    return after.of(normed(ops::Statistic::rms, sum, 136, i, 0.01F) * weight(i), i);
  });
  return ops::Norm{
      .y = x, .x = x, .epsilon = 0.01F, .before = before.steps, .sum = up, .weight = weight, .after = after.steps};
}

ops::Operation norm_into_f16_by_a_factor_of_each_row(Trial& t) {
  const Mirror &x = t.random(f32, {67, 5, 1, 2}), &y = t.blank(f16, x.sizes());
  const CheckedChain after = CheckedChain().then(multiply, &t.random(f32, {1, 5, 1, 2}));
  t.expect(y,
           [=, &x](const Index& i) { return after.of(normed(ops::Statistic::variance, std::cref(x), 67, i, 0), i); });
  return ops::Norm{.y = y, .x = x, .statistic = ops::Statistic::variance, .after = after.steps};
}

ops::Operation norm_times_one_number(Trial& t) {
  const Mirror &x = t.random(f32, {136, 5, 1, 2}), &y = t.blank(f32, x.sizes());
  const CheckedChain after = CheckedChain().then(multiply, &t.random(f32, {1, 1, 1, 1}));
  t.expect(y, [=, &x](const Index& i) { return after.of(normed(ops::Statistic::rms, std::cref(x), 136, i, 0), i); });
  return ops::Norm{.y = y, .x = x, .after = after.steps};
}

ops::Operation masked_softmax(Trial& t) {
  const Mirror &x = t.random(f32, {132, 3, 2, 2}), &mask = t.random(f16, {132, 3, 1, 1}), &y = t.blank(f32, x.sizes());
  const auto share = [&x, &mask](const Index& i) { return std::exp(x(i) / 2 + mask(i)); };
  t.expect(
      y,
      [=](const Index& i) {
        return share(i) / sum_of(132, [&](int64_t key) { return share({key, i[1], i[2], i[3]}); });
      },
      1e-7);
  return ops::Softmax{{.y = y, .x = x, .mask = mask, .scale = 0.5F}};
}

ops::Operation sums(Trial& t) {
  const Mirror &x = t.random(f32, {37, 3, 2, 2}), &y = t.blank(f32, {1, 3, 2, 2});
  t.expect(y, [&x](const Index& i) {
    return sum_of(37, [&](int64_t column) { return x({column, i[1], i[2], i[3]}); });
  });
  return ops::SumRows{y, x};
}

std::vector<Case> cases() {
  return {plain_norm("rms_norm", ops::Statistic::rms, 0.1F),
          plain_norm("layer_norm", ops::Statistic::variance, 0.1F),
          plain_norm("l2_norm_near_its_floor", ops::Statistic::length, 11.5F),
          {"norm_of_long_rows", norm_of_long_rows},
          {"norm_between_chains", norm_between_chains},
          {"norm_into_f16_by_a_factor_of_each_row", norm_into_f16_by_a_factor_of_each_row},
          {"norm_times_one_number", norm_times_one_number},
          {"masked_softmax", masked_softmax},
          {"sums", sums}};
}

INSTANTIATE_TEST_SUITE_P(Reduce, Operations, testing::ValuesIn(cases()), name_of);

}  // namespace
}  // namespace kiln::test
