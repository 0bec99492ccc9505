// Attention with wide heads, on a latent, and over a list of cells.
#include <cmath>
#include <numeric>

#include "ops/attention/attention.hpp"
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

std::vector<Case> cases() {
  return {attending("latent_of_one_token", {576, 512, 20, 1, 1, 333, f16, true}),
          attending("latent_of_a_prompt", {576, 512, 20, 1, 7, 264, f16, true, true}),
          attending("latent_in_whole_waves", {320, 256, 9, 9, 1, 264, f16, true, false, 15}),
          attending("latent_of_blocks", {576, 512, 6, 1, 2, 230, q8_0, true}),
          attending("heads_of_512", {512, 512, 4, 2, 3, 300}),
          attending("heads_of_320_in_bf16", {320, 256, 4, 1, 2, 40, bf16}),
          attending("cells_of_one_token", {128, 128, 8, 2, 1, 1500, f16, false, true}),
          attending("cells_of_one_token_with_wide_heads", {256, 256, 16, 2, 1, 1500, f16, false, true}),
          attending("one_token_with_shorter_values", {192, 128, 4, 1, 1, 200, bf16}),
          attending("cells_of_few_tokens", {256, 256, 4, 2, 3, 700, f16, false, true}),
          attending("heads_of_576_in_blocks_with_fifth_bits", {576, 512, 4, 1, 2, 40, q5_1}),
          attending("cells_of_blocks", {96, 96, 4, 2, 2, 700, q4_0, false, true}),
          attending("cells_of_a_prompt", {64, 64, 4, 1, 40, 300, f16, false, true})};
}

INSTANTIATE_TEST_SUITE_P(Attention, Operations, testing::ValuesIn(cases()), name_of);

}  // namespace
}  // namespace kiln::test
