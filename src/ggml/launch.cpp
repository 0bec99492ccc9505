#include "ggml/launch.hpp"

#include "formats/weights.hpp"
#include "ops/matmul/group.hpp"
#include "ops/matmul/strided_product.hpp"

namespace kiln::ggml {
namespace {

ops::MatmulTerms terms_of(const step::Product& product) { return {.rounding = product.rounding, .skips = true}; }

struct Launcher {
  const Device& device;
  const Bindings& bindings;
  Stream stream;

  [[nodiscard]] Tensor at(const Operand& operand) const {
    return operand ? operand.at(bindings.addresses[operand.value]) : Tensor{};
  }
  template <class T = float>
  [[nodiscard]] T* data(const Operand& operand) const {
    return static_cast<T*>(at(operand).data);
  }

  void operator()(const step::Elementwise& s) const {
    std::vector<kiln::Step> steps;
    steps.reserve(s.stages.size());
    for (const auto& stage : s.stages) steps.push_back({stage.op, at(stage.operand), stage.a, stage.b});
    elementwise(device, at(s.y), at(s.x), steps, stream);
  }

  void operator()(const step::Copy& s) const { copy(device, at(s.y), at(s.x), stream); }
  void operator()(const step::SetRows& s) const { set_rows(device, at(s.table), at(s.x), at(s.rows), stream); }
  void operator()(const step::AddRows& s) const { add_rows(device, at(s.y), at(s.x), at(s.table), at(s.rows), stream); }
  void operator()(const step::SumRows& s) const { sum_rows(device, at(s.y), at(s.x), stream); }

  void operator()(const step::ViewProduct& s) const {
    // The tiles round x to f16, and the dot products do not.
    const auto kernel =
        s.rounding == ops::Rounding::none ? std::optional(ops::StridedKernel::few_vectors) : std::nullopt;
    ops::strided_product(device, at(s.y), at(s.a), at(s.x), stream, kernel);
  }

  void operator()(const step::GetRows& s) const {
    if (const auto& table = bindings.weights[s.table.value]) return get_rows(at(s.y), *table, at(s.rows), stream);
    get_rows(device, at(s.y), at(s.table), at(s.rows), stream);
  }

  void operator()(const step::Normalize& s) const {
    normalize(device, {.y = at(s.y),
                       .x = at(s.x),
                       .weight = at(s.weight),
                       .bias = at(s.bias),
                       .epsilon = s.epsilon,
                       .centered = s.centered,
                       .stream = stream});
  }

  void operator()(const step::Softmax& s) const {
    softmax(device, {at(s.y), at(s.x), at(s.mask), at(s.sinks), s.scale, s.max_bias, stream});
  }

  void operator()(const step::Rotate& s) const {
    Rope operation{.positions = at(s.positions),
                   .dimensions = s.angles.dimensions,
                   .offset = s.angles.offset,
                   .neox = s.angles.neox,
                   .base = s.angles.base,
                   .frequency_factors = at(s.frequency_factors),
                   .frequency_scale = s.angles.frequency_scale,
                   .attention_factor = s.angles.attention_factor,
                   .yarn_factor = s.angles.yarn_factor,
                   .original_context = s.angles.original_context,
                   .beta_fast = s.angles.beta_fast,
                   .beta_slow = s.angles.beta_slow,
                   .norm_epsilon = s.norm_epsilon.value_or(0),
                   .stream = stream};
    for (const auto& part : s.parts) {
      operation.parts.push_back({at(part.y), at(part.x), at(part.norm_weight), at(part.slots), part.rotate});
    }
    rope(device, operation);
  }

  void operator()(const step::Route& s) const {
    select_experts(device, {.experts = at(s.experts),
                            .weights = at(s.weights),
                            .logits = at(s.logits),
                            .scoring = s.scoring,
                            .normalize = s.least_sum.has_value(),
                            .least_sum = s.least_sum.value_or(0),
                            .scale = s.scale,
                            .stream = stream});
  }

  void operator()(const step::Combine& s) const {
    combine_experts(device, at(s.y), at(s.x), at(s.weights), at(s.residual), stream);
  }

  void operator()(const step::Attend& s) const {
    Attention operation = attention_of(s, [&](const Operand& operand) { return data<std::byte>(operand); });
    operation.stream = stream;
    attention(device, operation);
  }

  [[nodiscard]] Matmul matmul_of(const step::Product& s, const step::Product::Part& part, const Weights* gate) const {
    return {.y = data(part.y),
            .x = data(s.x),
            .tokens = s.experts ? s.experts.sizes[1] : s.x.rows(),
            .stream = stream,
            .x_stride = s.x.row_stride().value_or(0) / static_cast<std::int64_t>(sizeof(float)),
            .bias = data(part.bias),
            .gate = gate,
            .gate_bias = data(s.gate_bias),
            .activation = s.activation,
            .residual = data(s.residual),
            .experts = data<std::int32_t>(s.experts),
            .experts_used = s.experts ? static_cast<int>(s.experts.sizes[0]) : 0,
            .x_per_expert = s.experts && s.x.sizes[1] > 1};
  }

  [[nodiscard]] const Weights* repacked(const Operand& weights) const {
    return weights ? &bindings.weights[weights.value].value() : nullptr;
  }

  void multiply_copies(const step::Product& s) const {
    const cuda::Driver& driver = jit::Engine::of(device)->driver();
    // Of the experts that lie on the host, ggml sends only those that are used.
    std::vector<std::int32_t> used(s.experts ? s.experts.elements() : 0);
    if (s.experts) {
      driver.copy_to_host_async(used.data(), cuda::address(data(s.experts)), used.size() * sizeof(std::int32_t),
                                stream);
      driver.stream_synchronize(stream);
    }
    quant::Repacker repacker(device, stream);
    const auto copy_of = [&](const Operand& weights) {
      return repacker.copy_of(shape_of_weights(weights), data(weights), used);
    };
    const Weights weights = copy_of(s.parts[0].weights);
    const std::optional<Weights> gate = s.gate ? std::optional(copy_of(s.gate)) : std::nullopt;
    ops::matmul(weights, matmul_of(s, s.parts[0], gate ? &*gate : nullptr), terms_of(s));
    driver.stream_synchronize(stream);
  }

  [[nodiscard]] bool multiply_normed(const step::Product& s, const step::Normalize& norm) const {
    std::vector<ops::GroupPart> parts;
    for (const auto& part : s.parts) {
      parts.push_back({repacked(part.weights), matmul_of(s, part, repacked(s.gate))});
      parts.back().product.x = data(norm.x);
    }
    return ops::matmul_group(parts, {data(norm.weight), norm.epsilon});
  }

  void operator()(const step::Product& s) const {
    if (!s.lasting) return multiply_copies(s);
    if (s.norm) {
      if (multiply_normed(s, *s.norm)) return;
      (*this)(*s.norm);
    }
    for (const auto& part : s.parts)
      ops::matmul(*repacked(part.weights), matmul_of(s, part, repacked(s.gate)), terms_of(s));
  }
};

}  // namespace

void launch(const Device& device, const Step& step, const Bindings& bindings, Stream stream) {
  std::visit(Launcher{device, bindings, stream}, step);
}

Attention attention_of(const step::Attend& step, const std::function<std::byte*(const Operand&)>& address) {
  // A stride that is never taken must not spoil the alignment.
  const auto strides = [](const Operand& operand, int token = 1, int head = 2) {
    const auto along = [&](int d) { return operand.sizes.at(d) > 1 ? operand.strides.at(d) : 0; };
    return AttentionStrides{along(token), along(head), along(3)};
  };
  Attention operation{.shape = shape_of(step),
                      .y = reinterpret_cast<float*>(address(step.y)),
                      .q = reinterpret_cast<float*>(address(step.q)),
                      .k = address(step.k),
                      .v = address(step.v),
                      .y_strides = strides(step.y, 2, 1),
                      .q_strides = strides(step.q),
                      .k_strides = strides(step.k),
                      .v_strides = strides(step.v),
                      .scale = step.scale,
                      .softcap = step.softcap,
                      .alibi_max_bias = step.max_bias};
  if (step.mask) {
    operation.mask = {address(step.mask), static_cast<int>(step.mask.sizes[2]), static_cast<int>(step.mask.sizes[3]),
                      strides(step.mask)};
  }
  if (step.sinks) operation.sinks = reinterpret_cast<float*>(address(step.sinks));
  return operation;
}

}  // namespace kiln::ggml
