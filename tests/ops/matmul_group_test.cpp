// Products of one x that share a launch, with the norm before them and the rope after them.
#include <cmath>

#include "measure/accuracy.hpp"
#include "measure/random.hpp"
#include "measure/reference.hpp"
#include "ops/matmul/launch.hpp"
#include "ops/matmul/product.hpp"
#include "ops/matmul_case.hpp"
#include "ops/tensors.hpp"

namespace kiln::test {
namespace {

using measure::Array;
using std::int64_t;
using enum Format;

constexpr float epsilon = 0.5F;

/// Each token has a size of its own.
std::vector<float> tokens_of(int64_t columns, int64_t tokens) {
  std::vector<float> x = measure::random_activations(columns * tokens, 1);
  for (int64_t i = 0; i < std::ssize(x); ++i) x[i] *= static_cast<float>(1 + i / columns % 5);
  return x;
}

std::vector<float> normed(std::vector<float> x, const std::vector<float>& weight) {
  for (std::span rest(x); !rest.empty(); rest = rest.subspan(weight.size())) {
    double squares = 0;
    for (const double value : rest.first(weight.size())) squares += value * value;
    const double factor = 1 / std::sqrt(squares / static_cast<double>(weight.size()) + epsilon);
    for (std::size_t i = 0; i < weight.size(); ++i) rest[i] = static_cast<float>(factor * rest[i] * weight[i]);
  }
  return x;
}

class MatmulGroupOnGpu : public MatmulOnGpu, public testing::WithParamInterface<int> {
 protected:
  /// A part for each shape, as a graph has them.
  struct Job {
    Array<float> x, norm, x_normed, spare;
    ops::Product product{};
    std::vector<Array<double>> expected{};
    std::vector<Array<float>> results{};
  };

  Job job_of(const std::vector<WeightsShape>& shapes, const Array<std::int32_t>* experts = nullptr) {
    const int64_t tokens = GetParam(), columns = shapes[0].columns;
    const int used = experts != nullptr ? static_cast<int>(experts->size() / tokens) : 0;
    const auto values = tokens_of(columns, tokens), norm_values = measure::random_activations(columns, 2);
    Job job{{*gpu_, values}, {*gpu_, norm_values}, {*gpu_, normed(values, norm_values)}, {*gpu_, values.size()}};
    job.product.x = dense(job.spare.data(), f32, {columns, used > 0 ? 1 : tokens, used > 0 ? tokens : 1});
    job.product.norm = {.x = dense(job.x.data(), f32, {columns, tokens}),
                        .epsilon = epsilon,
                        .weight = dense(job.norm.data(), f32, {columns})};
    job.product.rounding = ops::Rounding::f16;
    if (used > 0) job.product.experts = dense(experts->data(), Integer::i32, {used, tokens});
    for (const WeightsShape& shape : shapes) {
      const auto bytes = measure::random_weights(shape, job.results.size());
      job.expected.push_back(measure::Reference(*gpu_, shape, bytes)
                                 .multiply({.x = job.x_normed.data(),
                                            .tokens = tokens,
                                            .experts = used > 0 ? experts->data() : nullptr,
                                            .experts_used = used}));
      const Array<float>& y = job.results.emplace_back(*gpu_, job.expected.back().size());
      job.product.parts.push_back({dense(y.data(), f32, {shape.rows, tokens * std::max(used, 1)}),
                                   {dense(y.data(), shape.format, {columns, shape.rows, shape.matrices}),
                                    std::make_shared<Weights>(gpu_->device(), shape, bytes)}});
    }
    return job;
  }

  void expect_right(const Job& job) const {
    for (std::size_t i = 0; i < job.results.size(); ++i) {
      const WeightsShape shape = job.product.parts[i].weights.repacked->shape();
      const auto deviation = measure::compare(*gpu_, job.results[i].data(), job.expected[i], shape.rows);
      EXPECT_TRUE(deviation.within(measure::tolerance(Precision::f16, shape.format)))
          << "part " << i << " of " << shape.columns << " columns: " << deviation.squared;
    }
  }

  void check(const std::vector<WeightsShape>& shapes) {
    const Job job = job_of(shapes);
    ops::run(gpu_->device(), job.product, gpu_->stream());
    expect_right(job);
  }
};

TEST_P(MatmulGroupOnGpu, NormsXAndMultipliesItByEachPart) {
  check({{q4_k, 4096, 4096}, {q4_k, 1024, 4096}, {q4_k, 1024, 4096}});
  check({{q4_k, 37, 9216}, {q4_k, 7, 9216}, {q6_k, 4099, 9216}});
  check({{q4_k, 128, 40960}, {q6_k, 24, 40960}});
  check({{q8_0, 576, 96}, {q8_0, 7, 96}, {q8_0, 200, 96}, {q8_0, 17, 96}});
  check({{iq2_xs, 4096, 4096}, {iq3_s, 1024, 4096}, {q8_0, 1000, 4096}});
  check({{f16, 16, 14336}, {f16, 9, 14336}, {f32, 7, 14336}});
  check({{q8_0, 40, 256}, {f16, 16, 256}, {f32, 7, 256}});
}

TEST_P(MatmulGroupOnGpu, AddsABiasForEachToken) {
  const int64_t tokens = GetParam();
  const auto at = [](const Index& i, int64_t rows) { return i[1] * rows + i[0]; };
  for (const auto& [format, of_gate, rows] : {std::tuple{q4_k, q4_k, 208}, {q4_k, q8_0, 208}, {f16, f16, 37}}) {
    const auto blank = [&] { return Mirror(&*gpu_, f32, {rows, tokens, 1, 1}); };
    const Mirror bias = blank().randomize(1), gate_bias = blank().randomize(2);
    Mirror y = blank(), second = blank();
    Job job = job_of({{format, rows, 1024}, {of_gate, rows, 1024}});
    const std::vector<double> ups = job.expected[0].download(), gates = job.expected[1].download();
    const auto up = [&](const Index& i) { return ups[at(i, rows)] + bias(i); };
    const auto gate = [&](const Index& i) { return gates[at(i, rows)] + gate_bias(i); };
    std::vector<ops::Product::Part>& parts = job.product.parts;
    parts = {{y, parts[0].weights, bias}, {second, parts[1].weights, gate_bias}};
    ops::run(gpu_->device(), job.product, gpu_->stream());
    EXPECT_TRUE(y.is(up, 3e-3)) << name(of_gate);
    EXPECT_TRUE(second.is(gate, 3e-3)) << name(of_gate);

    job.product.gate = parts[1].weights, job.product.gate_bias = gate_bias;
    parts.pop_back();
    ops::run(gpu_->device(), job.product, gpu_->stream());
    EXPECT_TRUE(y.is([&](const Index& i) { return up(i) * gate(i) / (1 + std::exp(-gate(i))); }, 1e-2))
        << name(of_gate);
  }
}

/// The gate and its values are the halves of each row of one tensor, whose rows may be unaligned.
TEST_P(MatmulGroupOnGpu, AppliesAGateToX) {
  const int64_t tokens = GetParam();
  for (const auto& [shape, padding] :
       {std::pair{WeightsShape{q4_k, 200, 9216}, 0}, {{q8_0, 64, 704}, 0}, {{f16, 600, 100}, 1}}) {
    const int64_t columns = shape.columns;
    const Mirror both = Mirror(&*gpu_, f32, {2 * columns + padding, tokens, 1, 1}).randomize(1);
    const Mirror x = Mirror(&*gpu_, f32, {columns, tokens, 1, 1}).fill([&](const Index& i) {
      return both({columns + i[0], i[1]}) * both(i) / (1 + std::exp(-both(i)));
    });
    const auto bytes = measure::random_weights(shape, 1);
    const std::vector<double> expected = measure::Reference(*gpu_, shape, bytes)
                                             .multiply({.x = static_cast<float*>(Tensor(x).data), .tokens = tokens})
                                             .download();
    const Mirror room(&*gpu_, f32, x.sizes());
    Mirror y(&*gpu_, f32, {shape.rows, tokens, 1, 1});
    const ops::Matrix matrix{imagined(shape.format, {columns, shape.rows}),
                             std::make_shared<Weights>(gpu_->device(), shape, bytes)};
    ops::run(gpu_->device(),
             ops::Product{.parts = {{y, matrix}},
                          .x = room,
                          .gated_x = {ops::sliced(both, 0, columns, columns), ops::sliced(both, 0, 0, columns)},
                          .rounding = ops::Rounding::f16},
             gpu_->stream());
    EXPECT_TRUE(y.is([&](const Index& i) { return expected[i[1] * shape.rows + i[0]]; }, 3e-3)) << name(shape.format);
  }
}

/// The second is launched in the knowledge that the first has seen the experts.
TEST_P(MatmulGroupOnGpu, FollowsARoutingTwice) {
  std::vector<std::int32_t> numbers(std::size_t{3} * GetParam());
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<int>(i * 7 % 11);
  const Array<std::int32_t> experts(*gpu_, numbers);
  const std::array jobs{job_of({{q4_k, 200, 512, 11}}, &experts), job_of({{q6_k, 77, 768, 11}}, &experts)};
  ops::Planner planner(*jit::Engine::of(gpu_->device()), gpu_->stream());
  planner.take_as_sole_user();
  for (const Job& job : jobs) job.product.plan(planner);
  for (const Job& job : jobs) expect_right(job);
}

TEST_P(MatmulGroupOnGpu, TurnsItsHeadsAndStoresThemInCells) {
  constexpr int64_t head = 32, rows = 3 * head;
  const int64_t tokens = GetParam(), cell_count = tokens + 3;
  Job job = job_of({{q4_k, rows, 1024}, {q4_k, rows, 1024}, {q6_k, rows, 1024}});
  const auto blank = [&](Type type, int64_t length, int64_t count) {
    return Mirror(&*gpu_, type, {length, count, 1, 1});
  };
  const Mirror turns = blank(f32, head, tokens).fill([](const Index& i) {
    return i[0] % 2 == 0 ? std::cos(i[0] + 3 * i[1]) : std::sin(i[0] - 1 + 3 * i[1]);
  });
  // In reverse, and the second token's is out of range.
  const Mirror cells =
      blank(Integer::i64, tokens, 1).fill([&](const Index& i) { return i[0] == 1 ? cell_count : tokens - i[0]; });
  const auto untouched = [](const Index& /*i*/) { return 9; };
  Mirror q = blank(f32, rows, tokens), k = blank(f16, rows, cell_count).fill(untouched),
         v = blank(f16, rows, cell_count).fill(untouched);
  std::vector<ops::Product::Part>& parts = job.product.parts;
  parts = {
      {q, parts[0].weights, {}, turns}, {k, parts[1].weights, {}, turns, cells}, {v, parts[2].weights, {}, {}, cells}};
  ops::run(gpu_->device(), job.product, gpu_->stream());

  const auto expected = [&](std::size_t part) {
    return [&, part, sums = job.expected[part].download()](const Index& i) -> double {
      const int64_t token = part == 0 ? i[1] : tokens - i[1], pair = i[0] - i[0] % 2;
      if (token < 0 || token >= tokens || (part > 0 && token == 1)) return untouched(i);
      const double own = sums[token * rows + i[0]], other = sums[token * rows + (i[0] ^ 1)];
      return part == 2 ? own : own * turns({pair, token}) + (i[0] == pair ? -other : other) * turns({pair + 1, token});
    };
  };
  constexpr double f16_error = 3e-3;
  EXPECT_TRUE(q.is(expected(0), f16_error));
  EXPECT_TRUE(k.is(expected(1), f16_error));
  EXPECT_TRUE(v.is(expected(2), f16_error));
}

class SummedExpertsOnGpu : public MatmulOnGpu, public testing::WithParamInterface<int> {};

/// The second token skips a slot.
TEST_P(SummedExpertsOnGpu, AreWeightedAndAddedToTheRest) {
  const int64_t tokens = GetParam();
  for (const auto& [shape, used] : {std::pair{WeightsShape{q4_k, 2048, 768, 128}, 8},
                                    {{q6_k, 77, 2816, 60}, 3},
                                    {{mxfp4, 200, 2880, 32}, 4},
                                    {{q8_0, 40, 96, 400}, 17}}) {
    const auto blank = [&](Type type, const Index& sizes) { return Mirror(&*gpu_, type, sizes); };
    auto random = [&, seed = 0](const Index& sizes) mutable { return blank(f32, sizes).randomize(++seed); };
    const auto expert = [&](const Index& i) {
      return i[0] == 1 && i[1] == 1 ? -1 : (7 * i[0] + 3 * i[1]) % shape.matrices;
    };
    const Mirror experts = blank(Integer::i32, {used, tokens, 1, 1}).fill(expert),
                 in_range = blank(Integer::i32, {used, tokens, 1, 1}).fill([&](const Index&i) {
                   return std::max<int64_t>(expert(i), 0);
                 });
    const Mirror x = random({shape.columns, used, tokens, 1}), bias = random({shape.rows, shape.matrices, 1, 1});
    const Mirror weights = random({used, tokens, 1, 1}), gains = random({shape.matrices, 1, 1, 1});
    const Mirror shared = random({shape.rows, tokens, 1, 1}), gate = random({1, tokens, 1, 1});
    const Mirror room = blank(f32, {shape.rows, used, tokens, 1});
    Mirror y = random(shared.sizes());
    const auto bytes = measure::random_weights(shape, 1);
    const auto data = [](const Tensor& tensor) { return tensor.data; };
    const std::vector<double> products = measure::Reference(*gpu_, shape, bytes)
                                             .multiply({.x = static_cast<float*>(data(x)),
                                                        .tokens = tokens,
                                                        .experts = static_cast<std::int32_t*>(data(in_range)),
                                                        .experts_used = used,
                                                        .x_per_expert = true})
                                             .download();
    const ops::Matrix matrix{dense(data(x), shape.format, {shape.columns, shape.rows, shape.matrices}),
                             std::make_shared<Weights>(gpu_->device(), shape, bytes)};
    ops::run(gpu_->device(),
             ops::SummedExperts{
                 {.parts = {{room, matrix, bias}}, .x = x, .experts = experts, .rounding = ops::Rounding::f16},
                 {.y = y, .weights = weights, .residual = y, .shared = shared, .shared_gate = gate, .gains = gains}},
             gpu_->stream());

    const auto expected = [&, residual = y](const Index& i) {
      double sum = residual(i) + shared(i) / (1 + std::exp(-gate({0, i[1]})));
      for (int64_t slot = 0; slot < used; ++slot) {
        const int64_t own = expert({slot, i[1]});
        if (own < 0) continue;
        const double product = products[(i[1] * used + slot) * shape.rows + i[0]] + bias({i[0], own});
        sum += product * weights({slot, i[1]}) * gains({own});
      }
      return sum;
    };
    EXPECT_TRUE(y.is(expected, 5e-3)) << name(shape.format);
  }
}

INSTANTIATE_TEST_SUITE_P(Tokens, SummedExpertsOnGpu, testing::Values(1, 2, 8, 30));
INSTANTIATE_TEST_SUITE_P(Tokens, MatmulGroupOnGpu, testing::Values(1, 2, 7, 8, 11, 16, 27, 64, 150, 515));

class TwoFormatsOnGpu : public MatmulOnGpu, public testing::WithParamInterface<std::pair<Format, Format>> {};

TEST_P(TwoFormatsOnGpu, AreAMatrixAndItsGate) {
  const auto [format, of_gate] = GetParam();
  for (const int tokens : {1, 5, 13, 70}) {
    MatmulCase product{.shape = {format, 2301, 2304},
                       .tokens = tokens,
                       .bias = true,
                       .gate = Activation::silu,
                       .gate_format = of_gate};
    EXPECT_TRUE(is_right(product));
    product.shape = {format, 72, std::max(block_length(format), block_length(of_gate)) == 256 ? 256 : 352, 9};
    product.experts_used = 3, product.skip_every = 2, product.gate = Activation::swiglu_oai;
    EXPECT_TRUE(is_right(product));
  }
}

INSTANTIATE_TEST_SUITE_P(Pairs, TwoFormatsOnGpu,
                         testing::Values(std::pair{iq3_s, iq2_xs}, std::pair{q8_0, q4_k}, std::pair{iq4_xs, iq1_s},
                                         std::pair{q6_k, f16}, std::pair{q4_0, q5_1}, std::pair{mxfp4, tq1_0},
                                         std::pair{bf16, f16}));

}  // namespace
}  // namespace kiln::test
