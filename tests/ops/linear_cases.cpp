// The triangular solve, hyper-connections and the indexer.
#include <cmath>

#include "ops/harness.hpp"
#include "ops/linear/indexer.hpp"
#include "ops/linear/solve.hpp"
#include "ops/linear/streams.hpp"

namespace kiln::test {
namespace {

using enum Format;
using std::int64_t;

/// The right side is made from a known solution. What lies above the diagonal must not be read.
ops::Operation solving(Trial& t) {
  constexpr int64_t size = 79;
  const Mirror& solution = t.random(f32, {41, size, 2, 2});
  const Mirror& a = t.blank(f32, {size, size, 2, 2}).fill([](const Index& i) {
    return i[0] > i[1]    ? NAN
           : i[0] == i[1] ? 2.5
                          : std::sin(static_cast<double>(i[0] * 3 + i[1] * i[1] + i[2] + 5 * i[3])) / 8;
  });
  const Mirror& b = t.blank(f32, solution.sizes()).fill([&](const Index& i) {
    return sum_of(i[1] + 1, [&](int64_t k) { return a({k, i[1], i[2], i[3]}) * solution({i[0], k, i[2], i[3]}); });
  });
  const Mirror& y = t.blank(f32, solution.sizes());
  t.expect(y, std::cref(solution));
  return ops::SolveTriangular{y, a, b};
}

Case merging(const char* name, int64_t streams, bool gated) {
  return {name, [=](Trial& t) -> ops::Operation {
            const Mirror &x = t.random(f32, {300, streams, 3, 1}), &y = t.blank(f32, {300, 3, 1, 1});
            const Mirror& w = t.random(f32, gated ? x.sizes() : Index{streams, 3, 1, 1});
            t.expect(y, [=, &x, &w](const Index& i) {
              return 0.5 * sum_of(streams, [&](int64_t s) {
                       return x({i[0], s, i[1]}) * (gated ? 1 / (1 + std::exp(-w({i[0], s, i[1]}))) : w({s, i[1]}));
                     });
            });
            return ops::MergeStreams{y, x, w, 0.5F, gated};
          }};
}

Case spreading(const char* name, int64_t streams, bool mixes) {
  return {name, [=](Trial& t) -> ops::Operation {
            const Mirror &old = t.random(f32, {300, streams, 3, 1}), &x = t.random(f32, {300, 3, 1, 1}),
                         &y = t.blank(f32, old.sizes());
            const Mirror &gains = t.random(f32, {streams, 3, 1, 1}), &mixing = t.random(f32, {streams, streams, 3, 1});
            t.expect(y, [=, &old, &x, &gains, &mixing](const Index& i) {
              const double mixed = sum_of(streams, [&](int64_t s) {
                return old({i[0], s, i[2]}) * mixing({i[1], s, i[2]});
              });
              return x({i[0], i[2]}) * gains({i[1], i[2]}) + (mixes ? mixed : old(i));
            });
            return ops::SpreadToStreams{y, x, old, gains, mixes ? static_cast<const Tensor&>(mixing) : Tensor{}};
          }};
}

ops::Operation balancing(Trial& t) {
  constexpr float epsilon = 0.01F;
  const Mirror &logits = t.random(f32, {16, 37, 1, 1}), &scale = t.random(f32, {1, 1, 1, 1}),
               &bias = t.random(f32, {16, 1, 1, 1});
  const Mirror& y = t.blank(f32, {4, 4, 37, 1});
  t.expect(y, [&](const Index& i) {
    std::array<double, 16> m{};
    const auto divide = [&](int along, int between, double extra) {
      for (int line = 0; line < 4; ++line) {
        const double sum = extra + sum_of(4, [&](int64_t n) { return m.at(int64_t{line} * between + n * along); });
        for (int n = 0; n < 4; ++n) m.at(line * between + n * along) /= sum;
      }
    };
    for (int n = 0; n < 16; ++n) m.at(n) = std::exp(logits({n, i[2]}) * scale({}) + bias({n}));
    divide(1, 4, 0);
    for (double& value : m) value += epsilon;
    for (int step = 0; step < 5; ++step) step % 2 == 0 ? divide(4, 1, epsilon) : divide(1, 4, epsilon);
    return m.at(i[0] + 4 * i[1]);
  });
  return ops::BalanceMixing{y, logits, scale, bias, epsilon, 3};
}

Case indexing(const char* name, Format keys, int64_t size, int64_t heads, int64_t tokens) {
  return {name, [=](Trial& t) -> ops::Operation {
            const Mirror &q = t.random(f32, {size, heads, tokens, 2}, Layout::permuted, 0.1),
                         &k = t.random(keys, {size, 1, 150, 2}, Layout::dense);
            const Mirror &weights = t.random(f32, {heads, tokens, 1, 2}, {}, 0.2),
                         &mask = t.random(f16, {150, tokens, 1, 1});
            const Mirror& y = t.blank(f32, {150, tokens, 1, 2});
            t.expect(
                y,
                [=, &q, &k, &weights, &mask](const Index& i) {
                  return mask(i) + sum_of(heads, [&](int64_t head) {
                           const double dot = sum_of(size, [&](int64_t n) {
                             return q({n, head, i[1], i[3]}) * k({n, 0, i[0], i[3]});
                           });
                           return std::max(dot, 0.0) * weights({head, i[1], 0, i[3]});
                         });
                },
                2e-3);
            return ops::Indexer{y, q, k, weights, mask};
          }};
}

std::vector<Case> cases() {
  return {{"triangular_solve", solving},
          merging("merge_of_streams", 4, false),
          merging("gated_merge_of_six_streams", 6, true),
          spreading("spread_with_mixing", 6, true),
          spreading("spread_with_mixing_to_three", 3, true),
          spreading("spread_without_mixing", 4, false),
          {"balanced_mixing", balancing},
          indexing("indexer_of_64_heads", f16, 128, 64, 107),
          indexing("indexer_of_3_heads", f32, 72, 3, 221),
          indexing("indexer_on_blocks", q8_0, 128, 12, 111),
          indexing("indexer_of_64_heads_for_few_tokens", f16, 128, 64, 33),
          indexing("indexer_of_3_heads_for_few_tokens", f32, 72, 3, 2),
          indexing("indexer_on_blocks_for_few_tokens", q8_0, 128, 12, 1)};
}

INSTANTIATE_TEST_SUITE_P(Linear, Operations, testing::ValuesIn(cases()), name_of);

}  // namespace
}  // namespace kiln::test
