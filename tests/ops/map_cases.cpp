// Element-wise chains and copies.

#include "ops/chain_reference.hpp"
#include "ops/harness.hpp"
#include "ops/map/map.hpp"
#include "ops/rows/concat.hpp"
#include "ops/rows/copy.hpp"

namespace kiln::test {
namespace {

using enum ops::Function;
using enum Format;

ops::Operation chained(Trial& t, const Mirror& y, const Mirror& x, const CheckedChain& chain) {
  t.expect(y, [&x, chain](const Index& i) { return chain.of(x(i), i); });
  return ops::Map{y, x, chain.steps};
}

/// y = x + an operand of other sizes, which repeats.
Case repeating(const char* name, Index sizes, Index part, Format type = f32) {
  return {name, [=](Trial& t) {
            return chained(t, t.blank(type, sizes), t.random(type, sizes),
                           CheckedChain().then(add, &t.random(type, part, Layout::dense)));
          }};
}

/// The result is dense, and x lies in the trial's layout.
Case copying(const char* name, Format to, const Index& result, Format from, const Index& sizes) {
  return {name, [=](Trial& t) -> ops::Operation {
            const Mirror &x = t.random(from, sizes), &y = t.blank(to, result, Layout::dense);
            t.expect(
                y, [next = x.values().data()](const Index&) mutable { return *next++; }, 0);
            return ops::Copy{y, x};
          }};
}

Case concatenating(const char* name, Format type, int dimension) {
  return {name, [=](Trial& t) -> ops::Operation {
            Index sizes{12, 5, 3, 2};
            const Mirror& first = t.random(type, sizes);
            sizes.at(dimension) = 3;
            const Mirror& second = t.random(type, sizes);
            const std::int64_t seam = first.sizes().at(dimension);
            sizes.at(dimension) += seam;
            const Mirror& y = t.blank(type, sizes, Layout::permuted);
            t.expect(
                y,
                [=, &first, &second](Index i) {
                  if (i.at(dimension) < seam) return first(i);
                  i.at(dimension) -= seam;
                  return second(i);
                },
                0);
            return ops::Concat{y, first, second, dimension};
          }};
}

/// Each function comes after a step that keeps the values near 1, so none hides another's error.
ops::Operation functions_from(Trial& t, ops::Function first, ops::Function end) {
  const Index sizes{132, 5, 3, 2};
  const Mirror& operand =
      t.blank(f32, {132, 5, 1, 1}).fill([](const Index& i) { return 1 + static_cast<double>((i[0] + i[1]) % 7) / 8; });
  const Mirror& x = t.random(f32, sizes);
  CheckedChain chain;
  for (int i = static_cast<int>(first); i < static_cast<int>(end); ++i) {
    const auto function = static_cast<ops::Function>(i);
    chain.then(sigmoid)
        .then(scale, nullptr, 2, 0.5F)
        .then(function, takes_operand(function) ? &operand : nullptr, 0.75F, 1.75F);
  }
  return chained(t, t.blank(f32, sizes), x, chain);
}

/// On values of either sign, with halves and whole numbers among them. Each must be right by itself.
Case one_function(ops::Function function) {
  return {"function_" + std::to_string(static_cast<int>(function)), [=](Trial& t) {
            const Index sizes{132, 3, 1, 1};
            const bool positive = function == ops::Function::log || function == root;
            const double step = function == sine || function == cosine ? 40.25 : 0.125;
            const Mirror& x = t.blank(f32, sizes, Layout::dense).fill([=](const Index& i) {
              return static_cast<double>(i[0] - (positive ? -1 : 66)) * step / static_cast<double>(1 + 2 * i[1]);
            });
            const Mirror* operand = takes_operand(function) ? &t.random(f32, sizes, Layout::dense) : nullptr;
            return chained(t, t.blank(f32, sizes, Layout::dense), x,
                           CheckedChain().then(function, operand, 0.75F, -0.25F));
          }};
}

ops::Operation longer_than_one_kernel(Trial& t) {
  const Mirror& x = t.random(f16, {64, 3, 2, 1}, Layout::dense);
  const Mirror& operand = t.random(f32, {64, 3, 2, 1}, Layout::dense);
  CheckedChain chain;
  for (int i = 0; i < 26; ++i) chain.then(subtract_from, &operand).then(scale, nullptr, 0.9F);
  return chained(t, x, x, chain.then(add, &x));
}

ops::Operation three_transposed_inputs(Trial& t, const Index& sizes) {
  const auto transposed = [&](Format type) -> const Mirror& { return t.random(type, sizes, Layout::transposed); };
  return chained(t, t.blank(f32, sizes), transposed(f32),
                 CheckedChain()
                     .then(multiply, &transposed(f16))
                     .then(add, &transposed(f32))
                     .then(add, &t.random(f32, {sizes[0], 1, 1, 1})));
}

Case transposing(const char* name, Format type, Index sizes) {
  return {name, [=](Trial& t) {
            return chained(t, t.blank(type, sizes), t.random(type, sizes),
                           CheckedChain().then(add, &t.random(type, sizes, Layout::transposed)));
          }};
}

std::vector<Case> single_functions() {
  std::vector<Case> all;
  for (int i = static_cast<int>(absolute); i < static_cast<int>(count); ++i)
    all.push_back(one_function(static_cast<ops::Function>(i)));
  return all;
}

std::vector<Case> cases() {
  return {{"smooth_functions", [](Trial& t) { return functions_from(t, add, absolute); }},
          {"longer_than_one_kernel", longer_than_one_kernel},
          {"three_transposed_inputs",
           [](Trial& t) {
             return three_transposed_inputs(t, {70, 100, 2, 1});
           }},
          {"transposed_vectors",
           [](Trial& t) {
             return three_transposed_inputs(t, {72, 100, 2, 1});
           }},
          {"transposed_short_columns",
           [](Trial& t) {
             return three_transposed_inputs(t, {1100, 3, 2, 1});
           }},
          transposing("transposed_halves", f16, {72, 136, 2, 1}),
          transposing("transposed_long_ragged_rows", f16, {391, 67, 8, 1}),
          transposing("transposed_vectors_into_ragged_rows", f32, {65, 100, 3, 1}),
          transposing("transposed_short_ragged_rows", f16, {13, 328, 1, 1}),
          transposing("transposed_two_long_ragged_rows", f16, {4099, 2, 4, 1}),
          transposing("transposed_four_long_rows", f32, {1100, 4, 2, 1}),
          transposing("transposed_few_ragged_rows", f32, {101, 4, 21, 1}),
          repeating("bias", {264, 7, 3, 2}, {264, 1, 1, 1}),
          repeating("factor_of_each_row", {264, 7, 3, 2}, {1, 7, 3, 2}, f16),
          repeating("repeated_along_each_dimension", {20, 10, 8, 6}, {10, 5, 4, 3}),
          repeating("ragged_rows", {5, 7, 11, 4}, {5, 1, 11, 1}, bf16),
          repeating("vectors_over_two_rows", {22, 7, 4, 2}, {11, 1, 4, 1}, f16),
          repeating("one_element", {1, 1, 1, 1}, {1, 1, 1, 1}),
          copying("conversion", f16, {130, 67, 2, 2}, f32, {130, 67, 2, 2}),
          copying("few_long_rows", f16, {4100, 3, 1, 2}, f16, {4100, 3, 1, 2}),
          copying("many_short_rows", f32, {3, 1500, 2, 1}, bf16, {3, 1500, 2, 1}),
          copying("other_shape", f32, {7, 3, 12, 5}, f32, {12, 5, 7, 3}),
          concatenating("concat_of_rows", f32, 0),
          concatenating("concat_of_matrices", f16, 2)};
}

INSTANTIATE_TEST_SUITE_P(Map, Operations, testing::ValuesIn(cases()), name_of);
INSTANTIATE_TEST_SUITE_P(Functions, Operations, testing::ValuesIn(single_functions()), name_of);

}  // namespace
}  // namespace kiln::test
