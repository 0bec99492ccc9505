#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "kiln/format.hpp"
#include "kiln/runtime.hpp"

namespace kiln {

/// `matrices` matrices (experts, say) of `rows` by `columns` weights, one after another.
struct WeightsShape {
  Format format = Format::f32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t matrices = 1;
};

/// Constant weights on a device, repacked for its tensor cores. Copies share them.
class KILN_API Weights {
 public:
  /// Uploads and repacks `bytes`, which are laid out as in a GGUF file. Returns when the device is done.
  Weights(const Device& device, const WeightsShape& shape, std::span<const std::byte> bytes);

  [[nodiscard]] const WeightsShape& shape() const;

  /// Gives back the bytes that were uploaded.
  void download(std::span<std::byte> bytes) const;

  struct State;

 private:
  friend struct State;
  explicit Weights(std::shared_ptr<State> state) : state_(std::move(state)) {}
  std::shared_ptr<State> state_;
};

enum class Activation { silu, gelu, relu, swiglu_oai };

/// y[token][row] = x[token] . weights[row], then the fused steps in the order of their fields. Pointers are the
/// device's, and strides count floats.
struct Matmul {
  float* y = nullptr;
  const float* x = nullptr;
  std::int64_t tokens = 1;
  Stream stream = nullptr;
  std::int64_t y_stride = 0;  ///< default: rows
  std::int64_t x_stride = 0;  ///< default: columns

  const float* bias = nullptr;    ///< [matrix][row]
  const Weights* gate = nullptr;  ///< of the same shape: y *= activation(x . gate[row] + gate_bias[row])
  const float* gate_bias = nullptr;
  Activation activation = Activation::silu;
  const float* residual = nullptr;  ///< laid out as y, and may be y

  /// Mixture of experts: [token][experts_used] matrix numbers, read on the device. y is [token][slot][row].
  const std::int32_t* experts = nullptr;
  int experts_used = 0;
  bool x_per_expert = false;  ///< x is [token][slot][column], not [token][column]
};

KILN_API void matmul(const Weights& weights, const Matmul& product);

struct MatmulProblem {
  WeightsShape weights{};
  std::int64_t tokens = 1;
  bool gated = false;
  int experts_used = 0;
};

/// The ladder for a product. Compiles nothing.
KILN_API Plan explain(const Device& device, const MatmulProblem& problem);

}  // namespace kiln
