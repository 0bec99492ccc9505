// Each function of a chain in f64, written apart from the kernels' table.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/map/chain.hpp"
#include "ops/tensors.hpp"

namespace kiln::test {

inline double reference(const ops::ChainStep& step, double v, double operand) {
  using ops::Function;
  const auto sigmoid = [](double z) { return 1 / (1 + std::exp(-z)); };
  const double a = step.a;
  const double b = step.b;
  switch (step.function) {
    case Function::add:
      return v + operand;
    case Function::subtract:
      return v - operand;
    case Function::multiply:
      return v * operand;
    case Function::divide:
      return v / operand;
    case Function::swiglu_oai:
      return std::min(v, b) * sigmoid(a * std::min(v, b)) * (std::clamp(operand, -b, b) + 1);
    case Function::scale:
      return v * a + b;
    case Function::clamp:
      return std::clamp(v, a, b);
    case Function::relu:
      return std::max(v, 0.0);
    case Function::silu:
      return v * sigmoid(v);
    case Function::gelu:
      return v / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v)));
    case Function::gelu_erf:
      return v / 2 * (1 + std::erf(v / std::numbers::sqrt2));
    case Function::gelu_quick:
      return v * sigmoid(1.702 * v);
    case Function::sigmoid:
      return sigmoid(v);
    case Function::tanh:
      return std::tanh(v);
    case Function::square:
      return v * v;
    case Function::subtract_from:
      return operand - v;
    case Function::divide_into:
      return operand / v;
    case Function::softplus:
      return std::max(v, 0.0) + std::log1p(std::exp(-std::abs(v)));
    case Function::absolute:
      return std::abs(v);
    case Function::sign:
      return v == 0 ? 0 : std::copysign(1.0, v);
    case Function::step:
      return v > 0 ? 1 : 0;
    case Function::elu:
      return std::max(v, 0.0) + std::expm1(std::min(v, 0.0));
    case Function::leaky_relu:
      return std::max(v, 0.0) + a * std::min(v, 0.0);
    case Function::hard_sigmoid:
      return std::clamp(v / 6 + 0.5, 0.0, 1.0);
    case Function::hard_swish:
      return v * std::clamp(v / 6 + 0.5, 0.0, 1.0);
    case Function::exp:
      return std::exp(v);
    case Function::expm1:
      return std::expm1(v);
    case Function::log:
      return std::log(v);
    case Function::root:
      return std::sqrt(v);
    case Function::sine:
      return std::sin(v);
    case Function::cosine:
      return std::cos(v);
    case Function::floor:
      return std::floor(v);
    case Function::ceiling:
      return std::ceil(v);
    case Function::round:
      return std::round(v);
    case Function::truncate:
      return std::trunc(v);
    case Function::swiglu_clamped:
      return std::min(v, a) * sigmoid(std::min(v, a)) * std::clamp(operand, -a, a);
    case Function::xielu_curve:
      return v > 0 ? a * v * v : std::expm1(std::min(v, b)) - v;
    case Function::xielu_blend:
      return v * (operand > 0 ? 1 : a) + b * operand;
    case Function::count:
      break;
  }
  return NAN;
}

/// A chain whose operands the host can read.
struct CheckedChain {
  ops::Chain steps{};
  std::vector<const Mirror*> operands{};

  CheckedChain& then(ops::Function function, const Mirror* operand = nullptr, float a = 0, float b = 0) {
    steps.push_back({function, operand != nullptr ? static_cast<const Tensor&>(*operand) : Tensor{}, a, b});
    operands.push_back(operand);
    return *this;
  }

  [[nodiscard]] double of(double value, const Index& index) const {
    for (std::size_t i = 0; i < steps.size(); ++i)
      value = reference(steps[i], value, operands[i] != nullptr ? (*operands[i])(index) : 0);
    return value;
  }
};

}  // namespace kiln::test
