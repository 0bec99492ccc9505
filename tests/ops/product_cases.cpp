// Products and attention. Their own tests try each rung and format, against the bounds of a precision class.
#include <cmath>

#include "ops/attention/attention.hpp"
#include "ops/chain_reference.hpp"
#include "ops/harness.hpp"
#include "ops/matmul/low_rank.hpp"
#include "ops/matmul/product.hpp"
#include "ops/matmul/view_product.hpp"

namespace kiln::test {
namespace {

using enum Format;
using std::int64_t;

constexpr double f16_error = 3e-3;

double dot(const Mirror& a, int64_t row, const Mirror& x, const Index& i) {
  return sum_of(x.sizes()[0], [&](int64_t k) { return a({k, row, i[2], i[3]}) * x({k, i[1], i[2], i[3]}); });
}

ops::Operation product_of_views(Trial& t) {
  const Mirror &a = t.random(q8_0, {96, 13, 2, 1}), &x = t.random(f32, {96, 3, 2, 1}), &y = t.blank(f32, {13, 3, 2, 1});
  t.expect(y, [&](const Index& i) { return dot(a, i[0], x, i); });
  return ops::ViewProduct{y, a, x};
}

/// Its tensors are dense, as it demands.
ops::Operation product_with_an_epilogue(Trial& t) {
  const auto dense = [&](Format type, const Index& sizes) -> const Mirror& {
    return t.random(type, sizes, Layout::dense);
  };
  const Mirror &a = dense(q4_0, {512, 40, 1, 1}), &x = dense(f32, {512, 1, 1, 1}), &bias = dense(f32, {40, 1, 1, 1});
  const Mirror& y = t.blank(f32, {40, 1, 1, 1}, Layout::dense);
  const CheckedChain epilogue = CheckedChain().then(ops::Function::gelu).then(ops::Function::scale, nullptr, 2, 1);
  t.expect(
      y, [&, epilogue](const Index& i) { return epilogue.of(dot(a, i[0], x, i) + bias(i), i); }, f16_error);
  return ops::Product{.parts = {{y, {a}, bias}},
                      .x = x,
                      .epilogue = epilogue.steps,
                      .rounding = ops::Rounding::f16,
                      .persistent = false};
}

Case experts_with_an_epilogue(const char* name, int64_t tokens) {
  return {name, [=](Trial& t) -> ops::Operation {
            const Mirror &a = t.random(q4_0, {256, 40, 4, 1}, Layout::dense, 0.05),
                         &x = t.random(f32, {256, 1, tokens, 1}, Layout::dense);
            const Mirror &experts = t.blank(Integer::i32, {2, tokens, 1, 1}, Layout::dense).fill([](const Index&i) {
              return (i[0] + i[1]) % 4;
            }),
                         &y = t.blank(f32, {40, 2, tokens, 1}, Layout::dense);
            const CheckedChain epilogue = CheckedChain().then(ops::Function::relu).then(ops::Function::square);
            t.expect(
                y,
                [&, epilogue](const Index& i) {
                  const auto term = [&](int64_t k) { return a({k, i[0], (i[1] + i[2]) % 4}) * x({k, 0, i[2]}); };
                  return epilogue.of(sum_of(256, term), i);
                },
                f16_error);
            return ops::Product{.parts = {{y, {a}}},
                                .x = x,
                                .epilogue = epilogue.steps,
                                .experts = experts,
                                .rounding = ops::Rounding::f16,
                                .persistent = false};
          }};
}

/// There is room for a few of the experts that are used, or with one token, for some rows of one.
Case experts_in_parts(const char* name, int64_t tokens, Format gate_format) {
  return {name, [=](Trial& t) -> ops::Operation {
            constexpr int64_t rows = 300, matrices = 11, used = 3;
            const auto expert = [](int64_t slot, int64_t token) {
              return slot == 1 && token % 3 == 0 ? -1 : (slot + 3 * token) % 5 * 2;
            };
            const auto weights = [&](Format type) -> const Mirror& {
              return t.random(type, {256, rows, matrices, 1}, Layout::dense, 0.05);
            };
            const Mirror &up = weights(q4_0), &gate = weights(gate_format),
                         &x = t.random(f32, {256, 1, tokens, 1}, Layout::dense);
            const Mirror& experts =
                t.blank(Integer::i32, {used, tokens, 1, 1}, Layout::dense).fill([&](const Index& i) {
                  return expert(i[0], i[1]);
                });
            const Mirror& y = t.blank(f32, {rows, used, tokens, 1}, Layout::dense);
            t.expect(
                y,
                [&, expert](const Index& i) {
                  const int64_t matrix = expert(i[1], i[2]);
                  const auto with = [&](const Mirror& a) {
                    return sum_of(256, [&](int64_t k) { return a({k, i[0], matrix}) * x({k, 0, i[2]}); });
                  };
                  return matrix < 0 ? 0 : with(up) * with(gate) / (1 + std::exp(-with(gate)));
                },
                2 * f16_error);
            return ops::Product{.parts = {{y, {up}}},
                                .x = x,
                                .gate = {gate},
                                .experts = experts,
                                .rounding = ops::Rounding::f16,
                                .persistent = false,
                                .room = tokens > 1 ? 400U << 10U : 100U << 10U};
          }};
}

ops::Operation product_in_parts(Trial& t) {
  const auto dense = [&](Format type, const Index& sizes) -> const Mirror& {
    return t.random(type, sizes, Layout::dense, 0.3);
  };
  const Mirror &a = dense(q8_0, {96, 700, 1, 1}), &x = dense(f32, {96, 40, 1, 1}), &bias = dense(f32, {700, 1, 1, 1});
  const Mirror &residual = dense(f32, {700, 40, 1, 1}), &y = t.blank(f32, {700, 40, 1, 1}, Layout::dense);
  t.expect(
      y, [&](const Index& i) { return dot(a, i[0], x, i) + bias({i[0]}) + residual(i); }, f16_error);
  return ops::Product{.parts = {{y, {a}, bias}},
                      .x = x,
                      .residual = residual,
                      .rounding = ops::Rounding::f16,
                      .persistent = false,
                      .room = 1};
}

/// As a router is: several groups of tokens, the last one ragged, with a bound that f16 would miss.
ops::Operation product_wholly_in_f32(Trial& t) {
  const Mirror &a = t.random(f32, {256, 40, 1, 1}, Layout::dense, 0.05),
               &x = t.random(f32, {256, 37, 1, 1}, Layout::dense);
  const Mirror& y = t.blank(f32, {40, 37, 1, 1}, Layout::dense);
  t.expect(
      y, [&](const Index& i) { return dot(a, i[0], x, i); }, 1e-5);
  return ops::Product{.parts = {{y, {a}}}, .x = x, .rounding = ops::Rounding::none, .persistent = false};
}

Case low_ranks(const char* name, int64_t tokens) {
  return {name, [=](Trial& t) -> ops::Operation {
            ops::LowRank all;
            for (const auto& [format, rank, rows] : {std::tuple{f16, 16, 300}, {f32, 36, 7}, {bf16, 4, 512}}) {
              const Mirror &b = t.random(format, {rank, rows, 1, 1}, Layout::dense),
                           &x = t.random(f32, {rank, tokens, 1, 1}, Layout::dense),
                           &bias = t.random(f32, {rows, 1, 1, 1}, Layout::dense),
                           &y = t.blank(f32, {rows, tokens, 1, 1}, Layout::dense);
              const bool has_bias = format == f32;
              t.expect(y, [&, has_bias](const Index& i) { return dot(b, i[0], x, i) / 4 + (has_bias ? bias(i) : 0); });
              all.parts.push_back({y, b, x, 0.25, has_bias ? Tensor(bias) : Tensor{}});
            }
            return all;
          }};
}

Case attending(const char* name, int64_t key_size, int64_t value_size, int64_t queries) {
  return {name, [=](Trial& t) -> ops::Operation {
            const auto gapped = [&](Format type, const Index& sizes) -> const Mirror& {
              return t.random(type, sizes, Layout::permuted);
            };
            const Mirror &q = gapped(f32, {key_size, queries, 2, 1}), &k = gapped(f16, {key_size, 37, 2, 1});
            const Mirror &v = gapped(f16, {value_size, 37, 2, 1}),
                         &y = t.blank(f32, {value_size, 2, queries, 1}, Layout::permuted);
            t.expect(
                y,
                [&, shares = std::vector<double>(37)](const Index& i) mutable {
                  for (int64_t key = 0; key < 37 && i[0] == 0; ++key)
                    shares[key] = std::exp(dot(k, key, q, {0, i[2], i[1], 0}) / 16);
                  return sum_of(37,
                                [&](int64_t key) {
                                  return shares[key] * v({i[0], key, i[1]});
                                }) /
                         sum_of(37, [&](int64_t key) { return shares[key]; });
                },
                f16_error);
            return ops::FlashAttention{.y = y, .q = q, .k = k, .v = v, .scale = 1.0F / 16};
          }};
}

std::vector<Case> cases() {
  return {{"product_of_views", product_of_views},
          {"product_with_an_epilogue", product_with_an_epilogue},
          experts_with_an_epilogue("experts_of_one_token_with_an_epilogue", 1),
          experts_with_an_epilogue("experts_of_many_tokens_with_an_epilogue", 70),
          experts_in_parts("experts_of_one_token_in_parts", 1, q4_0),
          experts_in_parts("experts_of_one_token_in_parts_and_two_formats", 1, q8_0),
          experts_in_parts("experts_of_many_tokens_in_parts", 50, q4_0),
          experts_in_parts("experts_of_many_tokens_in_parts_and_two_formats", 50, q8_0),
          {"product_in_parts", product_in_parts},
          {"product_wholly_in_f32", product_wholly_in_f32},
          low_ranks("low_ranks_of_one_token", 1),
          low_ranks("low_ranks_of_many_tokens", 21),
          attending("attention_of_one_token", 64, 64, 1),
          attending("attention_with_shorter_values", 192, 128, 70)};
}

INSTANTIATE_TEST_SUITE_P(Products, Operations, testing::ValuesIn(cases()), name_of);

}  // namespace
}  // namespace kiln::test
