// Recurrences, the convolution before them, and their states in a cache.
#include <cmath>
#include <memory>

#include "ops/harness.hpp"
#include "ops/recurrent/delta_layer.hpp"
#include "ops/recurrent/recurrence.hpp"

namespace kiln::test {
namespace {

using enum Format;
using ops::Update;
using std::int64_t;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::log1p(std::exp(x)); }

/// A cache of [state, cell, snapshot]. Sequence s ends in cell s. The first starts there too, and each of the others
/// where the one before it ends, so that a careless kernel overwrites what is still to be read.
class Cache {
 public:
  Cache(Trial& t, int64_t size, int64_t sequences, int64_t snapshots)
      : all_(t.random(f32, {size, sequences + 1, snapshots, 1}, Layout::dense, 0.3)),
        after_(std::make_shared<std::vector<double>>(all_.values())) {
    const Tensor& all = all_;
    states = {.table = ops::reshaped(all, {size, (sequences + 1) * snapshots, 1, 1}),
              .rows = t.blank(Integer::i32, {sequences, 1, 1, 1}, Layout::dense).fill([](const Index& i) {
                return start_of(i[0]);
              }),
              .last = ops::sliced(all, 1, 0, sequences)};
    if (sequences > 1) states.spare = t.blank(f32, {size, sequences, 1, 1}, Layout::dense);
    t.expect(
        all_, [after = after_, next = 0](const Index&) mutable { return after->at(next++); }, error);
  }

  [[nodiscard]] double first(int64_t element, int64_t sequence) const { return all_({element, start_of(sequence)}); }

  void leave(int64_t element, int64_t sequence, int64_t back, double value) const {
    const Index& sizes = all_.sizes();
    if (back < sizes[2]) after_->at(element + sizes[0] * (sequence + sizes[1] * back)) = value;
  }

  static constexpr double error = 3e-5;
  ops::States states;

 private:
  static int64_t start_of(int64_t sequence) { return std::max<int64_t>(sequence - 1, 0); }

  const Mirror& all_;
  std::shared_ptr<std::vector<double>> after_;
};

struct Shape {
  int64_t columns, rows, key_heads, heads, tokens, sequences = 2, snapshots = 1;
  bool by_column = false;
};

/// A recurrence's operands in f64. Those of other kinds are left out.
struct Inputs {
  Expected q, k, v, gate, rate{}, first{}, second{};
  double scale = 1;
};

/// One token on one row of a state. Gives y.
double step(Update update, const Inputs& in, std::vector<double>& m, const Index& at, int64_t key_head) {
  const auto columns = std::ssize(m);
  const auto of = [&](const Expected& x, int64_t i, int64_t head) { return x({i, head, at[2], at[3]}); };
  const auto dot = [&](const Expected& x, int64_t head) {
    return sum_of(columns, [&](int64_t i) { return m[i] * of(x, i, head); });
  };
  const double v = in.v(at), rate = in.rate ? of(in.rate, 0, at[1]) : 1,
               removed = update == Update::wkv7 ? dot(in.first, at[1]) : 0;
  const double early = update != Update::wkv6 ? 0 : sum_of(columns, [&](int64_t i) {
    return (m[i] + v * of(in.k, i, key_head) * of(in.first, i, at[1])) * of(in.q, i, key_head);
  });
  for (int64_t i = 0; i < columns; ++i) {
    const double gate = of(in.gate, i, at[1]);
    m[i] *= update == Update::delta ? std::exp(gate) : update == Update::mamba ? std::exp(rate * gate) : gate;
  }
  const double added = rate * (v - (update == Update::delta ? dot(in.k, key_head) : 0));
  for (int64_t i = 0; i < columns; ++i)
    m[i] += added * of(in.k, i, key_head) + (in.second ? removed * of(in.second, i, at[1]) : 0);
  return in.scale * (update == Update::wkv6 ? early : dot(in.q, key_head));
}

/// y as [row, head, token, sequence]. Leaves the states in the cache.
Expected recur(Update update, const Shape& s, const Inputs& in, const Cache& cache) {
  const bool keys_outermost = update == Update::linear || update == Update::wkv6;
  const auto y = std::make_shared<std::vector<double>>(s.rows * s.heads * s.tokens * s.sequences);
  const auto place = [=](const Index& i) { return i[0] + s.rows * (i[1] + s.heads * (i[2] + s.tokens * i[3])); };
  each_index({s.rows, s.heads, 1, s.sequences}, [&](Index at) {
    const auto element = [&](int64_t i) {
      return at[1] * s.rows * s.columns + (keys_outermost ? i * s.rows + at[0] : at[0] * s.columns + i);
    };
    std::vector<double> m(s.columns);
    for (int64_t i = 0; i < s.columns; ++i) m[i] = cache.first(element(i), at[3]);
    for (; at[2] < s.tokens; ++at[2]) {
      y->at(place(at)) =
          step(update, in, m, at, update == Update::mamba ? at[1] / (s.heads / s.key_heads) : at[1] % s.key_heads);
      for (int64_t i = 0; i < s.columns; ++i) cache.leave(element(i), at[3], s.tokens - 1 - at[2], m[i]);
    }
  });
  return [=](const Index& i) { return y->at(place(i)); };
}

const Mirror& between(Trial& t, const Index& sizes, double least, double most) {
  return t.blank(f32, sizes).fill([=](const Index& i) {
    return std::lerp(least, most, static_cast<double>((i[0] * 5 + i[1] * 3 + i[2] * 7 + i[3]) % 13) / 12);
  });
}

Case recurring(const char* name, Update update, const Shape& s) {
  return {
      name, [=](Trial& t) -> ops::Operation {
        const bool is_mamba = update == Update::mamba;
        const auto vectors = [&](int64_t heads, int64_t tokens) -> const Mirror& {
          return t.random(f32, {s.columns, heads, tokens, s.sequences}, {}, 1 / std::sqrt(s.columns));
        };
        const Mirror &q = vectors(s.key_heads, s.tokens), &k = vectors(s.key_heads, s.tokens);
        const Mirror &v = t.random(f32, {s.rows, s.heads, s.tokens, s.sequences}), &y = t.blank(f32, v.sizes());
        const Index gates{s.by_column ? s.columns : 1, s.heads, is_mamba ? 1 : s.tokens, is_mamba ? 1 : s.sequences};
        const Mirror& gate = update <= Update::mamba ? between(t, gates, -0.2, -0.001) : between(t, gates, 0.5, 0.9);
        const Mirror &rate = between(t, {1, s.heads, s.tokens, s.sequences}, 0.1, 0.9),
                     &first = vectors(s.heads, update == Update::wkv6 ? 1 : s.tokens);
        const Mirror &second = vectors(s.heads, s.tokens), &bias = t.random(f32, {1, s.heads, 1, 1}),
                     &skip = t.random(f32, bias.sizes());
        const Cache cache(t, s.columns * s.rows * s.heads, s.sequences, s.snapshots);

        ops::Recurrence r{.update = update,
                          .y = y,
                          .v = v,
                          .q = q,
                          .k = k,
                          .gate = gate,
                          .states = cache.states,
                          .keys_outermost = update == Update::linear || update == Update::wkv6,
                          .scale = 0.5F};
        Inputs in{.q = std::cref(q), .k = std::cref(k), .v = std::cref(v), .gate = std::cref(gate), .scale = 0.5};
        if (update <= Update::mamba) std::tie(r.rate, in.rate) = std::pair(Tensor(rate), std::cref(rate));
        if (update >= Update::wkv6) std::tie(r.first, in.first) = std::pair(Tensor(first), std::cref(first));
        if (update == Update::wkv7) std::tie(r.second, in.second) = std::pair(Tensor(second), std::cref(second));
        if (is_mamba) {
          r.rate_bias = bias;
          r.skip = skip;
          in.rate = [&](const Index& i) { return softplus(rate(i) + bias(i)); };
        }
        t.expect(
            y,
            [=, &v, &skip, read = recur(update, s, in, cache)](const Index& i) {
              return read(i) + (is_mamba ? skip(i) * v(i) : 0);
            },
            Cache::error);
        return r;
      }};
}

/// With a bias, SiLU and a history. Gives it without its y, and its results as [channel, token, sequence].
std::pair<ops::ShortConvolution, Expected> convolution_with_history(Trial& t, const Index& sizes, int64_t taps,
                                                                    int64_t snapshots) {
  const Mirror &x = t.random(f32, sizes), &weights = t.random(f32, {taps, sizes[0], 1, 1}, {}, 0.5),
               &bias = t.random(f32, {sizes[0], 1, 1, 1});
  const int64_t past = taps - 1;
  const Cache cache(t, past * sizes[0], sizes[2], snapshots);
  const auto extended = [=, &x](int64_t channel, int64_t place, int64_t sequence) {
    return place < past ? cache.first(channel * past + place, sequence) : x({channel, place - past, sequence});
  };
  each_index({past, sizes[0], sizes[2], std::min(snapshots, sizes[1])}, [&](const Index& i) {
    cache.leave(i[1] * past + i[0], i[2], i[3], extended(i[1], sizes[1] - i[3] + i[0], i[2]));
  });
  return {{.x = x, .weights = weights, .bias = bias, .silu = true, .history = cache.states},
          [=, &weights, &bias](const Index& i) {
            const double sum = bias({i[0]}) + sum_of(taps, [&](int64_t tap) {
                                 return weights({tap, i[0]}) * extended(i[0], i[1] + tap, i[2]);
                               });
            return sum * sigmoid(sum);
          }};
}

Case convolving(const char* name, Index sizes, int64_t taps, int64_t snapshots) {
  return {name, [=](Trial& t) -> ops::Operation {
            auto [convolution, results] = convolution_with_history(t, sizes, taps, snapshots);
            const Mirror& y = t.blank(f32, sizes);
            t.expect(y, results);
            convolution.y = y;
            return convolution;
          }};
}

Case convolving_a_view(const char* name, int64_t taps, int64_t tokens) {
  return {
      name, [=](Trial& t) -> ops::Operation {
        const Mirror &x = t.random(f32, {150, tokens + taps - 1, 2, 1}), &weights = t.random(f32, {taps, 150, 1, 1});
        const Mirror& y = t.blank(f32, {150, tokens, 2, 1});
        t.expect(y, [=, &x, &weights](const Index& i) {
          return sum_of(taps, [&](int64_t tap) { return weights({tap, i[0]}) * x({i[0], i[1] + tap, i[2]}); });
        });
        return ops::ShortConvolution{y, x, weights};
      }};
}

Case delta_layer(const char* name, const Shape& s) {
  return {
      name, [=](Trial& t) -> ops::Operation {
        constexpr int64_t size = 128;
        const Index channels{(2 * s.key_heads + s.heads) * size, s.tokens, s.sequences, 1},
            heads{s.heads, s.tokens, s.sequences, 1};
        auto [convolution, results] = convolution_with_history(t, channels, 4, s.snapshots);
        convolution.y = t.blank(f32, channels);
        const Mirror& mixed = t.blank(f32, channels).fill(results);
        const Mirror& lengths = t.blank(f32, {channels[0] / size, s.tokens, s.sequences, 1}).fill([&](const Index& i) {
          return std::sqrt(0.5 + sum_of(size, [&](int64_t n) {
                             return std::pow(mixed({i[0] * size + n, i[1], i[2]}), 2);
                           }));
        });
        const auto part = [&](int64_t first_head, bool normed) -> Expected {
          return [=, &mixed, &lengths](const Index& i) {
            return mixed({(first_head + i[1]) * size + i[0], i[2], i[3]}) /
                   (normed ? lengths({first_head + i[1], i[2], i[3]}) : 1);
          };
        };
        const Mirror &alpha = t.random(f32, heads), &beta = t.random(f32, heads),
                     &bias = t.random(f32, {s.heads, 1, 1, 1});
        const Mirror &decay = between(t, bias.sizes(), -1, -0.1), &weight = t.random(f32, {size, 1, 1, 1});
        const Mirror &z = t.random(f32, {size, s.heads, s.tokens, s.sequences}), &y = t.blank(f32, z.sizes());
        const Cache cache(t, size * size * s.heads, s.sequences, s.snapshots);
        const Inputs in{.q = part(0, true),
                        .k = part(s.key_heads, true),
                        .v = part(2 * s.key_heads, false),
                        .gate =
                            [&](const Index& i) {
                              return softplus(alpha({i[1], i[2], i[3]}) + bias({i[1]})) * decay({i[1]});
                            },
                        .rate =
                            [&](const Index& i) {
                              return sigmoid(beta({i[1], i[2], i[3]}));
                            },
                        .scale = 0.5};
        t.expect(
            y,
            [&z, &weight, read = recur(Update::delta, s, in, cache)](const Index& i) {
              const double squares = sum_of(size, [&](int64_t n) { return std::pow(read({n, i[1], i[2], i[3]}), 2); });
              return read(i) / std::sqrt(squares / size + 0.01F) * weight({i[0]}) * z(i) * sigmoid(z(i));
            },
            Cache::error);
        return ops::DeltaLayer{y,    z,      convolution, {1, 0.5F, INFINITY}, alpha, beta, bias, decay, cache.states,
                               0.5F, weight, 0.01F};
      }};
}

std::vector<Case> cases() {
  return {recurring("delta_net_with_drafts", Update::delta, {20, 20, 2, 4, 5, 3, 3}),
          recurring("delta_net_by_column", Update::delta, {128, 18, 1, 2, 18, 1, 1, true}),
          recurring("delta_net_in_chunks", Update::delta, {128, 72, 1, 5, 37, 1}),
          recurring("delta_net_in_chunks_with_drafts", Update::delta, {32, 24, 2, 4, 70, 3, 3}),
          recurring("delta_net_by_column_in_chunks", Update::delta, {72, 16, 1, 2, 67, 2, 1, true}),
          recurring("mamba_1", Update::mamba, {16, 1, 1, 100, 19, 2, 1, true}),
          recurring("mamba_2_with_drafts", Update::mamba, {256, 6, 2, 4, 10, 2, 2}),
          recurring("mamba_2_in_chunks", Update::mamba, {96, 10, 2, 10, 45}),
          recurring("delta_net_for_one_token", Update::delta, {128, 20, 2, 4, 1, 3, 2}),
          recurring("delta_net_by_column_for_one_token", Update::delta, {20, 18, 1, 2, 1, 1, 1, true}),
          recurring("mamba_1_for_one_token", Update::mamba, {16, 1, 1, 100, 1, 2, 1, true}),
          recurring("mamba_2_for_one_token", Update::mamba, {256, 6, 2, 4, 1}),
          recurring("gated_linear_attention", Update::linear, {64, 64, 2, 2, 5, 2, 1, true}),
          recurring("rwkv_6", Update::wkv6, {64, 64, 2, 2, 18, 1, 1, true}),
          recurring("rwkv_7", Update::wkv7, {64, 64, 2, 2, 5, 2, 1, true}),
          convolving("convolution_of_one_token", {150, 1, 1, 1}, 4, 1),
          convolving("convolution_with_drafts", {150, 3, 3, 1}, 4, 4),
          convolving("narrow_convolution_of_a_prompt", {150, 21, 2, 1}, 3, 2),
          convolving_a_view("convolution_of_a_view", 4, 45),
          convolving_a_view("wide_convolution_of_a_view", 9, 3),
          delta_layer("delta_layer_of_one_token", {128, 128, 2, 4, 1, 1}),
          delta_layer("delta_layer_with_drafts", {128, 128, 1, 2, 3, 3, 2})};
}

INSTANTIATE_TEST_SUITE_P(Recurrent, Operations, testing::ValuesIn(cases()), name_of);

}  // namespace
}  // namespace kiln::test
