#include "measure/layer_chain.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kiln/attention.hpp"
#include "measure/random.hpp"

namespace kiln::measure {
namespace {

Tensor exchanged(Tensor tensor, int a, int b) {
  std::swap(tensor.sizes[a], tensor.sizes[b]);
  std::swap(tensor.strides[a], tensor.strides[b]);
  return tensor;
}

}  // namespace

LayerChain::LayerChain(const Gpu& gpu, const LayerSizes& sizes, int layers)
    : gpu_(gpu),
      sizes_(sizes),
      width_(sizes.heads * sizes.head_size),
      state_(gpu, random_activations(width_ * sizes.tokens, 0)),
      norm_weight_(gpu, random_activations(width_, 1)),
      normed_(gpu, state_.size()),
      q_(gpu, state_.size()),
      k_(gpu, sizes.kv_heads * sizes.head_size * sizes.tokens),
      v_(gpu, k_.size()),
      scores_(gpu, sizes.keys * sizes.tokens * sizes.heads),
      attended_(gpu, state_.size()),
      gate_(gpu, sizes.hidden * sizes.tokens),
      up_(gpu, gate_.size()),
      positions_(gpu, sizes.tokens) {
  std::vector<std::int32_t> positions(sizes.tokens);
  std::iota(positions.begin(), positions.end(), sizes.keys - sizes.tokens);
  positions_.upload(positions);

  // Each matrix is a different window on the same random blocks, which are slow to make.
  constexpr Format format = Format::q4_k;
  const std::int64_t kv_width = sizes.kv_heads * sizes.head_size;
  const std::vector<std::byte> blocks =
      random_weights({format, std::max(sizes.hidden, width_) + std::int64_t{7} * layers, width_}, 2);
  std::size_t start = 0;
  const auto weights = [&](std::int64_t rows, std::int64_t columns) {
    start += row_bytes(format, width_);
    return Weights(gpu.device(), {format, rows, columns}, {&blocks[start], rows * row_bytes(format, columns)});
  };
  const Array<float> earlier(gpu, random_activations(kv_width * sizes.keys, 3));
  const auto filled_cache = [&] {
    Array<std::uint16_t> values(gpu, earlier.size());
    copy(gpu.device(), cache(values), dense(earlier.data(), Format::f32, {kv_width, sizes.keys}), gpu.stream());
    return values;
  };
  for (int i = 0; i < layers; ++i) {
    layers_.push_back({weights(width_, width_), weights(kv_width, width_), weights(kv_width, width_),
                       weights(width_, width_), weights(sizes.hidden, width_), weights(sizes.hidden, width_),
                       weights(width_, sizes.hidden), filled_cache(), filled_cache()});
  }
  gpu.synchronize();
}

void LayerChain::run(int number) const {
  const Layer& layer = layers_[number % layers_.size()];
  project_normed({{&layer.query, into(q_)}, {&layer.key, into(k_)}, {&layer.value, into(v_)}});
  sizes_.fused ? attend_fused(layer) : attend_in_steps(layer);
  add_to_state(layer.output, attended_);
  feed_forward(layer);
  add_to_state(layer.down, up_);
}

Matmul LayerChain::into(const Array<float>& y) const { return {y.data(), state_.data(), sizes_.tokens, gpu_.stream()}; }

void LayerChain::project_normed(std::vector<ops::GroupPart> parts) const {
  constexpr float epsilon = 1e-5F;
  ops::Planner planner(*jit::Engine::of(gpu_.device()), gpu_.stream());
  if (sizes_.fused && ops::plan_group(planner, parts, {norm_weight_.data(), epsilon})) return;
  const Tensor weight = dense(norm_weight_.data(), Format::f32, {width_});
  normalize(gpu_.device(),
            {.y = rows(normed_), .x = rows(state_), .weight = weight, .epsilon = epsilon, .stream = gpu_.stream()});
  for (ops::GroupPart& part : parts) {
    part.product.x = normed_.data();
    matmul(*part.weights, part.product);
  }
}

void LayerChain::add_to_state(const Weights& weights, const Array<float>& x) const {
  if (sizes_.fused) {
    matmul(weights, {.y = state_.data(),
                     .x = x.data(),
                     .tokens = sizes_.tokens,
                     .stream = gpu_.stream(),
                     .residual = state_.data()});
  } else {
    matmul(weights, {normed_.data(), x.data(), sizes_.tokens, gpu_.stream()});
    elementwise(gpu_.device(), rows(state_), rows(state_), {{Op::add, rows(normed_)}}, gpu_.stream());
  }
}

void LayerChain::attend_fused(const Layer& layer) const {
  rope(gpu_.device(), {.parts = {{heads(q_), heads(q_)},
                                 {cache(layer.keys), heads(k_), {}, positions()},
                                 {cache(layer.values), heads(v_), {}, positions(), false}},
                       .positions = positions(),
                       .stream = gpu_.stream()});
  const AttentionShape shape{sizes_.tokens, sizes_.keys, static_cast<int>(sizes_.heads),
                             static_cast<int>(sizes_.kv_heads), static_cast<int>(sizes_.head_size)};
  attention(gpu_.device(), {.shape = shape,
                            .y = attended_.data(),
                            .q = q_.data(),
                            .k = layer.keys.data(),
                            .v = layer.values.data(),
                            .stream = gpu_.stream(),
                            .causal = true});
}

void LayerChain::attend_in_steps(const Layer& layer) const {
  const Device& device = gpu_.device();
  for (const Array<float>* rotated : {&q_, &k_}) {
    rope(device, {.parts = {{heads(*rotated), heads(*rotated)}}, .positions = positions(), .stream = gpu_.stream()});
  }
  const Tensor keys = exchanged(cache(layer.keys), 1, 2);
  const Tensor values = exchanged(cache(layer.values), 1, 2);
  set_rows(device, keys, exchanged(heads(k_), 1, 2), positions(), gpu_.stream());
  set_rows(device, values, exchanged(heads(v_), 1, 2), positions(), gpu_.stream());
  const Tensor scores = dense(scores_.data(), Format::f32, {sizes_.keys, sizes_.tokens, sizes_.heads});
  const float scale = 1 / std::sqrt(static_cast<float>(sizes_.head_size));
  matmul(device, scores, keys, exchanged(heads(q_), 1, 2), gpu_.stream());
  softmax(device, {.y = scores, .x = scores, .scale = scale, .stream = gpu_.stream()});
  matmul(device, exchanged(heads(attended_), 1, 2), exchanged(values, 0, 1), scores, gpu_.stream());
}

void LayerChain::feed_forward(const Layer& layer) const {
  if (sizes_.fused) {
    Matmul gated = into(up_);
    gated.gate = &layer.gate;
    project_normed({{&layer.up, gated}});
  } else {
    project_normed({{&layer.gate, into(gate_)}, {&layer.up, into(up_)}});
    elementwise(gpu_.device(), rows(up_), rows(gate_), {{Op::silu}, {Op::multiply, rows(up_)}}, gpu_.stream());
  }
}

Tensor LayerChain::rows(const Array<float>& values) const {
  return dense(values.data(), Format::f32, {static_cast<std::int64_t>(values.size()) / sizes_.tokens, sizes_.tokens});
}

Tensor LayerChain::heads(const Array<float>& values) const {
  return dense(values.data(), Format::f32, {sizes_.head_size, rows(values).sizes[0] / sizes_.head_size, sizes_.tokens});
}

Tensor LayerChain::cache(const Array<std::uint16_t>& values) const {
  return dense(values.data(), Format::f16, {sizes_.head_size, sizes_.kv_heads, sizes_.keys});
}

Tensor LayerChain::positions() const { return dense(positions_.data(), Integer::i32, {sizes_.tokens}); }

}  // namespace kiln::measure
