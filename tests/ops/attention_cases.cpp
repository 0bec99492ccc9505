// Attention with wide heads, on a latent, and over a list of cells.
#include <cmath>
#include <numeric>

#include "ops/attention/roped.hpp"
#include "ops/harness.hpp"

namespace kiln::test {
namespace {

using enum Format;
using std::int64_t;

struct Shape {
  int64_t size, value_size, heads, kv_heads, queries, keys;
  Format format = f16;
  bool latent = false, listed = false;
  int64_t sequences = 2;
};

/// Every fifth key is padding or lies in a cell of NaNs, and so is hidden, as are the keys from 64 to 199.
Case attending(const char* name, const Shape& s) {
  return {
      name, [=](Trial& t) -> ops::Operation {
        const int64_t cells = s.listed ? 2 * s.keys + 1 : s.keys;
        const auto cell_of = [=](int64_t key, int64_t sequence) {
          return !s.listed ? key : key % 5 == 4 ? -1 : 2 * (s.keys - 1 - key) + sequence;
        };
        const auto cache = [&](int64_t size) -> const Mirror& {
          const Index sizes{size, cells, s.kv_heads, s.listed ? 1 : s.sequences};
          const Mirror& numbers = t.random(s.format, sizes, Layout::permuted);
          if (block_length(s.format) > 1) return numbers;
          return t.blank(s.format, sizes, Layout::permuted).fill([&](const Index& i) {
            return (s.listed ? i[1] == cells - 1 : i[1] % 5 == 4) ? NAN : numbers(i);
          });
        };
        const Mirror &k = cache(s.size), &v = s.latent ? k : cache(s.value_size);
        const Mirror &q = t.random(f32, {s.size, s.queries, s.heads, s.sequences}, Layout::permuted),
                     &sinks = t.random(f32, {s.heads, 1, 1, 1}, Layout::dense);
        const Mirror& mask = t.blank(f16, {s.keys, s.queries, 1, 1}, Layout::dense).fill([](const Index& i) {
          return i[0] % 5 == 4 || (i[0] >= 64 && i[0] < 200) ? -HUGE_VAL : static_cast<double>((i[0] + i[1]) % 3) / 2;
        });
        const Mirror& y = t.blank(f32, {s.value_size, s.heads, s.queries, s.sequences}, Layout::dense);
        const float scale = 1 / std::sqrt(static_cast<float>(s.size));
        t.expect(
            y,
            [=, &k, &v, &q, &mask, &sinks, row = std::vector<double>()](const Index& i) mutable {
              if (i[0] > 0) return row[i[0]];
              row.assign(s.value_size, 0);
              double total = std::exp(sinks({i[1]}));
              for (int64_t key = 0; key < s.keys; ++key) {
                if (std::isinf(mask({key, i[2]}))) continue;
                const auto of = [&](const Mirror& x) {
                  return &x.values()[x.sizes()[0] *
                                     (cell_of(key, i[3]) +
                                      cells * (i[1] * s.kv_heads / s.heads + (s.listed ? 0 : s.kv_heads * i[3])))];
                };
                const double* query = &q.values()[s.size * (i[2] + s.queries * (i[1] + s.heads * i[3]))];
                const double weight =
                    std::exp(scale * std::inner_product(query, query + s.size, of(k), 0.0) + mask({key, i[2]}));
                std::transform(row.begin(), row.end(), of(v), row.begin(),
                               [&](double sum, double value) { return sum + weight * value; });
                total += weight;
              }
              for (double& sum : row) sum /= total;
              return row[0];
            },
            s.format == bf16 ? 1e-2 : 2e-3);
        ops::FlashAttention attention{y, q, k, ops::sliced(v, 0, 0, s.value_size), mask, sinks, scale};
        if (s.listed)
          attention.cells = t.blank(Integer::i32, {s.keys, s.sequences, 1, 1}, Layout::dense).fill([=](const Index& i) {
            return cell_of(i[0], i[1]);
          });
        return attention;
      }};
}

/// The new token is the last that the mask shows, and each sequence has one key fewer than the one before. Its cell and
/// the later ones start as NaNs. The view begins three cells into the caches.
Case roped(const char* name, const Shape& s, int dimensions, int64_t first_own_key, int64_t sequences = 1) {
  return {name, [=](Trial& t) -> ops::Operation {
            constexpr int64_t first_cell = 3, first_position = 11;
            const auto own_key = [=](int64_t sequence) { return first_own_key - sequence; };
            const auto cell_of = [=](int64_t key, int64_t sequence) { return first_cell + sequence * s.keys + key; };
            const auto dense = [&](Type type, const Index& sizes) -> Mirror& {
              return t.blank(type, sizes, Layout::dense);
            };
            const auto heads = [&](int64_t count, int64_t tokens) -> const Mirror& {
              return t.random(f32, {s.size, count, tokens, 1}, Layout::dense);
            };
            const auto cache = [&](const Mirror& numbers) -> const Mirror& {
              return dense(s.format, numbers.sizes()).fill([&](const Index& i) {
                return (i[2] - first_cell) % s.keys < own_key((i[2] - first_cell) / s.keys) ? numbers(i) : NAN;
              });
            };
            const Index cache_sizes{s.size, s.kv_heads, cell_of(0, sequences), 1};
            const Mirror &old_k = t.random(s.format, cache_sizes), &old_v = t.random(s.format, cache_sizes);
            const Mirror &k = cache(old_k), &v = cache(old_v), &y = dense(f32, {s.size, s.heads, 1, sequences});
            const Mirror &q = heads(s.heads, sequences), &key = heads(s.kv_heads, sequences),
                         &value = heads(s.kv_heads, sequences);
            const Mirror &q_weight = heads(1, 1), &k_weight = heads(1, 1), &room = dense(f32, q.sizes());
            const Mirror& cell = dense(Integer::i64, {sequences, 1, 1, 1}).fill([&](const Index& i) {
              return cell_of(own_key(i[0]), i[0]);
            });
            const Mirror& mask = dense(f16, {s.keys, 1, 1, sequences}).fill([&](const Index& i) {
              return i[0] > own_key(i[3]) ? -HUGE_VAL : 0;
            });
            const auto angle = [=](int64_t pair, int64_t sequence) {
              return static_cast<double>(first_position + sequence) *
                     std::pow(10000, -2.0 * static_cast<double>(pair) / dimensions);
            };
            const Mirror& turns = dense(f32, {dimensions, sequences, 1, 1}).fill([&](const Index& i) {
              return i[0] % 2 == 0 ? std::cos(angle(i[0] / 2, i[1])) : std::sin(angle(i[0] / 2, i[1]));
            });

            const auto turned = [=](const Mirror& x, const Mirror& weight, int64_t head, int64_t sequence) {
              const double squares = sum_of(s.size, [&](int64_t c) { return std::pow(x({c, head, sequence}), 2); });
              const auto normed = [&](int64_t c) {
                return x({c, head, sequence}) * weight({c}) / std::sqrt(squares / static_cast<double>(s.size) + 1e-5);
              };
              const int64_t half = dimensions / 2;
              std::vector<double> row(s.size);
              for (int64_t c = 0; c < s.size; ++c) {
                const double by = angle(c % half, sequence);
                row[c] = c >= dimensions ? normed(c)
                                         : normed(c) * std::cos(by) +
                                               (c < half ? -normed(c + half) : normed(c - half)) * std::sin(by);
              }
              return row;
            };
            const float scale = 1 / std::sqrt(static_cast<float>(s.size));
            t.expect(
                y,
                [=, &q, &key, &value, &q_weight, &k_weight, &old_k, &old_v,
                 shares = std::vector<double>()](const Index& i) mutable {
                  const int64_t head = i[1] * s.kv_heads / s.heads, own = own_key(i[3]);
                  if (i[0] == 0) {
                    const std::vector<double> query = turned(q, q_weight, i[1], i[3]),
                                              new_key = turned(key, k_weight, head, i[3]);
                    shares.resize(own + 1);
                    for (int64_t n = 0; n <= own; ++n) {
                      const auto term = [&](int64_t c) {
                        return query[c] * (n < own ? old_k({c, head, cell_of(n, i[3])}) : new_key[c]);
                      };
                      shares[n] = std::exp(scale * sum_of(s.size, term));
                    }
                  }
                  const auto term = [&](int64_t n) {
                    return shares[n] * (n < own ? old_v({i[0], head, cell_of(n, i[3])}) : value({i[0], head, i[3]}));
                  };
                  return sum_of(own + 1, term) / std::reduce(shares.begin(), shares.end());
                },
                s.format == bf16 ? 1e-2 : 2e-3);

            const auto by_tokens = [&](Tensor tensor, int64_t tokens) {
              tensor.sizes = {tensor.sizes[0], tokens, tensor.sizes[1], sequences};
              tensor.strides = {tensor.strides[0], tensor.strides[2], tensor.strides[1], tokens * tensor.strides[2]};
              return tensor;
            };
            const Mirror& positions =
                dense(Integer::i32, {sequences, 1, 1, 1}).fill([](const Index& i) { return first_position + i[0]; });
            return ops::RopedAttention{
                {{.parts = {{room, q, q_weight}, {k, key, k_weight, cell}, {v, value, {}, cell, false}},
                  .positions = positions,
                  .dimensions = dimensions,
                  .neox = true}},
                turns,
                {y, by_tokens(room, 1), by_tokens(k, s.keys), by_tokens(v, s.keys), mask, {}, scale},
                first_cell};
          }};
}

std::vector<Case> cases() {
  return {attending("latent_of_one_token", {576, 512, 20, 1, 1, 333, f16, true}),
          attending("latent_of_a_prompt", {576, 512, 20, 1, 7, 264, f16, true, true}),
          attending("latent_in_whole_waves", {320, 256, 9, 9, 1, 264, f16, true, false, 15}),
          attending("latent_of_blocks", {576, 512, 6, 1, 2, 230, q8_0, true}),
          attending("heads_of_512", {512, 512, 4, 2, 3, 300}),
          attending("heads_of_320_in_bf16", {320, 256, 4, 1, 2, 40, bf16}),
          attending("cells_of_one_token", {128, 128, 8, 2, 1, 1500, f16, false, true}),
          attending("cells_of_one_token_with_wide_heads", {256, 256, 16, 2, 1, 1500, f16, false, true}),
          attending("masked_token_in_one_block", {128, 128, 8, 2, 1, 256}),
          attending("masked_token_in_a_cluster", {64, 64, 16, 2, 1, 1488, bf16, false, true}),
          attending("masked_token_in_a_pair_of_blocks", {128, 128, 24, 8, 1, 784, f16, false, false, 8}),
          attending("masked_token_with_wide_heads", {256, 256, 14, 2, 1, 528}),
          attending("masked_token_after_many_keys", {128, 128, 5, 1, 1, 4112, f16, false, true, 1}),
          roped("rope_of_a_key_in_the_first_step", {128, 128, 16, 2, 1, 256}, 128, 37),
          roped("rope_of_a_key_in_a_later_step", {64, 64, 6, 2, 1, 256, bf16}, 64, 255),
          roped("rope_of_some_columns_in_a_cluster", {256, 256, 16, 2, 1, 768}, 64, 300),
          roped("rope_of_several_sequences", {128, 128, 16, 2, 1, 256}, 128, 130, 5),
          roped("rope_after_many_keys", {128, 128, 2, 1, 1, 2304}, 128, 2290),
          attending("one_token_with_shorter_values", {192, 128, 4, 1, 1, 200, bf16}),
          attending("cells_of_few_tokens", {256, 256, 4, 2, 3, 700, f16, false, true}),
          attending("heads_of_576_in_blocks_with_fifth_bits", {576, 512, 4, 1, 2, 40, q5_1}),
          attending("cells_of_blocks", {96, 96, 4, 2, 2, 700, q4_0, false, true}),
          attending("cells_of_a_prompt", {64, 64, 4, 1, 40, 300, f16, false, true})};
}

INSTANTIATE_TEST_SUITE_P(Attention, Operations, testing::ValuesIn(cases()), name_of);

}  // namespace
}  // namespace kiln::test
