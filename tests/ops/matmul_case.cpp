#include "ops/matmul_case.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>
#include <set>

#include "jit/gate.hpp"
#include "measure/accuracy.hpp"
#include "measure/random.hpp"
#include "ops/chain_reference.hpp"
#include "ops/matmul/launch.hpp"
#include "ops/matmul/plan.hpp"
#include "platform/text.hpp"

namespace kiln::test {
namespace {

using std::int64_t;

constexpr std::uint32_t poison = 0xffffffff;

/// Rows with NaNs before, between and after them.
struct Guarded {
  int64_t length, stride, margin;

  Guarded(int64_t row_length, int padding) : length(row_length), stride(row_length + padding), margin(64 + padding) {}

  [[nodiscard]] std::vector<float> spread(const std::vector<float>& dense) const {
    const int64_t rows = std::ssize(dense) / length;
    std::vector<float> all(2 * margin + rows * stride, std::bit_cast<float>(poison));
    for (int64_t row = 0; row < rows; ++row) std::copy_n(&dense[row * length], length, &all[margin + row * stride]);
    return all;
  }
};

double activate(Activation activation, double up, double gate) {
  const auto sigmoid = [](double value) { return 1 / (1 + std::exp(-value)); };
  switch (activation) {
    case Activation::silu:
      return up * gate * sigmoid(gate);
    case Activation::gelu:
      return up * gate / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (gate + 0.044715 * gate * gate * gate)));
    case Activation::relu:
      return up * std::max(gate, 0.0);
    case Activation::swiglu_oai:
      break;
  }
  gate = std::min(gate, 7.0);
  return (std::clamp(up, -7.0, 7.0) + 1) * gate * sigmoid(1.702 * gate);
}

/// Weights with their bias, on both sides.
struct Operand {
  std::vector<float> values, bias;
  Weights weights;
  measure::Array<float> device_bias;

  Operand(const measure::Gpu& gpu, const WeightsShape& shape, const std::vector<std::byte>& bytes, std::uint64_t seed)
      : values(shape.matrices * shape.rows * shape.columns),
        bias(measure::random_activations(shape.matrices * shape.rows, seed)),
        weights(gpu.device(), shape, bytes),
        device_bias(gpu, bias) {
    decode(shape.format, bytes, values);
  }

  [[nodiscard]] double product(int64_t row, const float* x, bool with_bias) const {
    const int64_t columns = weights.shape().columns;
    return std::inner_product(x, x + columns, &values[row * columns], with_bias ? double{bias[row]} : 0.0,
                              std::plus<>(), [](double a, double b) { return a * b; });
  }
};

std::string describe(const MatmulCase& c) {
  return text::cat(name(c.shape.format), " ", c.shape.matrices, "x", c.shape.rows, "x", c.shape.columns, ", ", c.tokens,
                   " tokens, padding ", c.padding, c.bias ? ", bias" : "", c.gate ? ", gate" : "",
                   c.residual ? ", residual" : "");
}

}  // namespace

void MatmulOnGpu::SetUp() {
  if (runtime_.device_count() == 0) GTEST_SKIP() << "no GPU";
  gpu_.emplace(runtime_.device(0));
}

testing::AssertionResult MatmulOnGpu::is_right(const MatmulCase& c, const std::optional<ops::Method>& method) {
  const measure::Gpu& gpu = *gpu_;
  const WeightsShape& shape = c.shape;
  const int64_t per_token = std::max(c.experts_used, 1);
  const int64_t slots = c.tokens * per_token;
  auto bytes = measure::random_weights(shape, 1);
  if (c.change_weights) c.change_weights(bytes);
  const Operand up(gpu, shape, bytes, 2);
  WeightsShape of_gate = shape;
  of_gate.format = c.gate_format.value_or(shape.format);
  const std::optional<Operand> gate =
      c.gate ? std::make_optional<Operand>(gpu, of_gate, measure::random_weights(of_gate, 3), 4) : std::nullopt;
  auto x = measure::random_activations((c.x_per_expert ? slots : c.tokens) * shape.columns, 5);
  if (c.change_x) c.change_x(x);
  auto routing = measure::random_routing(c.tokens, c.experts_used, shape.matrices, 6);
  const bool skips = c.skip_every > 0;
  for (int64_t slot = 0; skips && slot < slots; slot += c.skip_every) routing[slot] = -1;
  const auto before = c.residual ? measure::random_activations(slots * shape.rows, 7)
                                 : std::vector(slots * shape.rows, std::bit_cast<float>(poison));

  const Guarded x_rows(shape.columns, c.padding);
  const Guarded y_rows(shape.rows, c.padding);
  const measure::Array<float> device_x(gpu, x_rows.spread(x));
  const measure::Array<float> device_y(gpu, y_rows.spread(before));
  const measure::Array<std::int32_t> experts(gpu, routing);
  float* y = device_y.data() + y_rows.margin;
  const Matmul product{.y = y,
                       .x = device_x.data() + x_rows.margin,
                       .tokens = c.tokens,
                       .stream = gpu.stream(),
                       .y_stride = y_rows.stride,
                       .x_stride = x_rows.stride,
                       .bias = c.bias ? up.device_bias.data() : nullptr,
                       .gate = gate ? &gate->weights : nullptr,
                       .gate_bias = gate && c.bias ? gate->device_bias.data() : nullptr,
                       .activation = c.gate.value_or(Activation::silu),
                       .residual = c.residual ? y : nullptr,
                       .experts = c.experts_used > 0 ? experts.data() : nullptr,
                       .experts_used = c.experts_used,
                       .x_per_expert = c.x_per_expert};

  Plan plan = explain(gpu.device(), ops::problem_of(up.weights, product));
  jit::Engine& engine = *jit::Engine::of(gpu.device());
  const ops::MatmulTerms terms{.skips = skips, .epilogue = c.epilogue};
  std::optional<ops::MatmulKernels> kernels;
  if (method) {
    const quant::FormatInfo& format = quant::info_of(shape.format);
    const jit::Rung rung = rung_of(*method, format, c.experts_used > 0, ops::Expression::of(c.epilogue));
    kernels.emplace(
        ops::MatmulKernels{*method, format, engine.select({.subject = "a test", .rungs = {rung}}), rung.specialised});
    plan = kernels->choice.plan;
  }
  const auto run = [&] {
    device_y.upload(y_rows.spread(before));
    ops::Planner planner(engine, gpu.stream());
    if (kernels) {
      ops::plan_matmul(planner, *kernels, up.weights, product, terms);
    } else {
      skips || !c.epilogue.empty() ? ops::plan_matmul(planner, up.weights, product, terms)
                                   : matmul(up.weights, product);
    }
    return device_y.download();
  };
  std::vector<float> results = run();
  const auto failure = [&] { return testing::AssertionFailure() << plan.name << ", " << describe(c) << ": "; };
  if (std::memcmp(results.data(), run().data(), results.size() * sizeof(float)) != 0)
    return failure() << "two runs differ";

  std::vector<measure::TokenError> errors(slots);
  for (int64_t slot = 0; slot < slots; ++slot) {
    const float* input = &x[(c.x_per_expert ? slot : slot / per_token) * shape.columns];
    for (int64_t row = 0; row < shape.rows; ++row) {
      if (skips && routing[slot] == -1) {
        if (std::exchange(results[y_rows.margin + slot * y_rows.stride + row], std::bit_cast<float>(poison)) != 0)
          return failure() << "a slot that is skipped is not zero";
        errors[slot].reference_squares = 1e-30;
        continue;
      }
      const int64_t index = (c.experts_used > 0 ? routing[slot] : 0) * shape.rows + row;
      double expected = up.product(index, input, c.bias);
      if (gate) expected = activate(product.activation, expected, gate->product(index, input, c.bias));
      for (const ops::ChainStep& step : c.epilogue) expected = reference(step, expected, 0);
      if (c.residual) expected += before[slot * shape.rows + row];
      const double error =
          std::exchange(results[y_rows.margin + slot * y_rows.stride + row], std::bit_cast<float>(poison)) - expected;
      errors[slot].error_squares += error * error;
      errors[slot].reference_squares += expected * expected;
      errors[slot].largest_error = std::max(errors[slot].largest_error, std::abs(error));
    }
  }
  if (!std::ranges::all_of(results, [](float value) { return std::bit_cast<std::uint32_t>(value) == poison; }))
    return failure() << "wrote outside y";
  const measure::Deviation deviation = measure::summarize(errors, shape.rows);
  if (deviation.within(measure::tolerance(plan.precision, shape.format))) return testing::AssertionSuccess();
  return failure() << "squared error " << deviation.squared << ", worst element " << deviation.worst;
}

std::vector<ops::Method> runnable_methods(Format format, const Profile& profile) {
  std::vector<ops::Method> methods;
  std::set<std::pair<std::string, int>> seen;
  for (int size = 0; size <= static_cast<int>(ops::Bucket::Size::large); ++size) {
    ops::Bucket bucket{format, static_cast<ops::Bucket::Size>(size)};
    std::vector<ops::Method> all = ops::methods_for(bucket, profile);
    for (const ops::Method& method : ops::methods_for(bucket, parse_targets("70").front())) {
      if (method.math == ops::Method::Math::f16_volta && profile.capability >= 70) all.push_back(method);
    }
    bucket.rounding = ops::Rounding::none;
    std::ranges::copy(ops::methods_for(bucket, profile), std::back_inserter(all));
    for (ops::Method method : all) {
      const auto refused = [&] {
        return jit::gate(rung_of(method, quant::info_of(format), false), profile, Precision::fp4).has_value();
      };
      if (method.math == ops::Method::Math::fp4 && refused()) method.math = ops::Method::Math::fp4_stand_in;
      if (!refused() && seen.emplace(method.name(), method.shape.tokens).second) methods.push_back(method);
    }
  }
  return methods;
}

}  // namespace kiln::test
