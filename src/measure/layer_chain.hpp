#pragma once

#include <cstdint>
#include <vector>

#include "kiln/layers.hpp"
#include "measure/gpu.hpp"
#include "ops/matmul/launch.hpp"

namespace kiln::measure {

/// The defaults are Llama-3-8B's.
struct LayerSizes {
  std::int64_t heads = 32;
  std::int64_t kv_heads = 8;
  std::int64_t head_size = 128;
  std::int64_t hidden = 14336;
  std::int64_t keys = 256;  ///< with the new tokens'
  std::int64_t tokens = 1;
  bool fused = true;  ///< false: each step is a kernel of its own, and attention is two products and a softmax
};

/// Decoder layers with random Q4_K weights. Each adds to the same state, and all use the same buffers in between, as in
/// a real model, so a kernel that runs too early finds another layer's values.
class LayerChain {
 public:
  LayerChain(const Gpu& gpu, const LayerSizes& sizes, int layers);

  /// Puts the kernels of layer `number`, modulo their count, on the GPU's stream.
  void run(int number) const;

  /// [token][column]
  [[nodiscard]] const Array<float>& state() const { return state_; }

 private:
  struct Layer {
    Weights query, key, value, output, gate, up, down;
    Array<std::uint16_t> keys, values;
  };

  [[nodiscard]] Matmul into(const Array<float>& y) const;
  void project_normed(std::vector<ops::GroupPart> parts) const;
  void add_to_state(const Weights& weights, const Array<float>& x) const;
  void attend_fused(const Layer& layer) const;
  void attend_in_steps(const Layer& layer) const;
  void feed_forward(const Layer& layer) const;
  [[nodiscard]] Tensor rows(const Array<float>& values) const;
  [[nodiscard]] Tensor heads(const Array<float>& values) const;
  [[nodiscard]] Tensor cache(const Array<std::uint16_t>& values) const;
  [[nodiscard]] Tensor positions() const;

  Gpu gpu_;
  LayerSizes sizes_;
  std::int64_t width_;
  Array<float> state_, norm_weight_, normed_, q_, k_, v_, scores_, attended_, gate_, up_;
  Array<std::int32_t> positions_;
  std::vector<Layer> layers_;
};

}  // namespace kiln::measure
