// Products of one token that share a launch, with the norm before them.
#include <cmath>

#include "measure/accuracy.hpp"
#include "measure/random.hpp"
#include "measure/reference.hpp"
#include "ops/matmul/launch.hpp"
#include "ops/matmul_case.hpp"

namespace kiln::test {
namespace {

using measure::Array;

constexpr float epsilon = 0.5F;

std::vector<float> normed(std::vector<float> x, const std::vector<float>& weight) {
  double squares = 0;
  for (const double value : x) squares += value * value;
  const double factor = 1 / std::sqrt(squares / static_cast<double>(x.size()) + epsilon);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(factor * x[i] * weight[i]);
  return x;
}

class MatmulGroupOnGpu : public MatmulOnGpu {
 protected:
  void check(const measure::Gpu& gpu, const std::vector<WeightsShape>& shapes) {
    const auto values = measure::random_activations(shapes[0].columns, 1);
    const auto norm_values = measure::random_activations(shapes[0].columns, 2);
    const Array<float> x(gpu, values), norm(gpu, norm_values), x_normed(gpu, normed(values, norm_values));
    std::vector<Weights> weights;
    std::vector<Array<double>> expected;
    std::vector<Array<float>> results;
    std::vector<ops::GroupPart> parts;
    weights.reserve(shapes.size());
    for (const WeightsShape& shape : shapes) {
      const auto bytes = measure::random_weights(shape, parts.size());
      expected.push_back(measure::Reference(gpu, shape, bytes).multiply({.x = x_normed.data(), .tokens = 1}));
      parts.push_back(
          {&weights.emplace_back(gpu.device(), shape, bytes),
           {.y = results.emplace_back(gpu, shape.rows).data(), .x = x.data(), .tokens = 1, .stream = gpu.stream()}});
    }
    const bool served = explain(gpu.device(), {shapes[0], 1}).name.starts_with("vector");
    ops::Planner planner(*jit::Engine::of(gpu.device()), gpu.stream());
    ASSERT_EQ(ops::plan_group(planner, parts, {norm.data(), epsilon}), served);
    if (!served) GTEST_SKIP() << "this GPU has no one-token kernel";
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const auto deviation = measure::compare(gpu, results[i].data(), expected[i], shapes[i].rows);
      EXPECT_TRUE(deviation.within(measure::tolerance(Precision::f16, shapes[i].format)))
          << "part " << i << " of " << shapes[i].columns << " columns: " << deviation.squared;
    }
  }
};

TEST_F(MatmulGroupOnGpu, NormsXAndMultipliesItByEachPart) {
  using enum Format;
  const measure::Gpu gpu(runtime_.device(0));
  check(gpu, {{q4_k, 4096, 4096}, {q4_k, 1024, 4096}, {q4_k, 1024, 4096}});
  check(gpu, {{q4_k, 37, 9216}, {q4_k, 5, 9216}, {q6_k, 4099, 9216}});
  check(gpu, {{q8_0, 576, 96}, {q8_0, 1, 96}, {q8_0, 200, 96}, {q8_0, 17, 96}});
  check(gpu, {{iq2_xs, 4096, 4096}, {iq3_s, 1024, 4096}, {q8_0, 1000, 4096}});
  check(gpu, {{q8_0, 40, 256}, {iq1_m, 16, 256}, {iq1_m, 3, 256}});
}

TEST_F(MatmulOnGpu, TakesAGateInAnotherFormat) {
  using enum Format;
  for (const auto& [format, of_gate] : {std::pair{iq3_s, iq2_xs}, {q8_0, q4_k}, {iq4_xs, iq1_s}, {q6_k, f16}}) {
    for (const int tokens : {1, 5, 70}) {
      MatmulCase product{.shape = {format, 2301, 2304},
                         .tokens = tokens,
                         .bias = true,
                         .gate = Activation::silu,
                         .gate_format = of_gate};
      EXPECT_TRUE(is_right(product));
      product.shape = {format, 72, 256, 9};
      product.experts_used = 3, product.skip_every = 2, product.gate = Activation::swiglu_oai;
      EXPECT_TRUE(is_right(product));
    }
  }
}

}  // namespace
}  // namespace kiln::test
