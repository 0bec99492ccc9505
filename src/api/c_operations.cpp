// The C interface to the built-in operations.
#include <algorithm>

#include "api/c_bridge.hpp"
#include "kiln/attention.hpp"
#include "kiln/layers.hpp"
#include "platform/text.hpp"

using namespace kiln::c;
using kiln::Format;
using kiln::Tensor;

namespace {

static_assert(static_cast<int>(kiln::Activation::swiglu_oai) == KILN_ACTIVATION_SWIGLU_OAI);
static_assert(static_cast<int>(kiln::Op::tanh) == KILN_OP_TANH);
static_assert(KILN_SCORING_NONE + static_cast<int>(kiln::Scoring::softmax_of_chosen) == KILN_SCORING_SOFTMAX_OF_CHOSEN);

kiln::Type type_of(kiln_type type) {
  if (type == KILN_I32 || type == KILN_I64) return static_cast<kiln::Integer>(type);
  return static_cast<Format>(type);
}

Tensor view(const kiln_tensor& in) {
  return {in.data, type_of(in.type), std::to_array(in.sizes), std::to_array(in.strides)};
}

Tensor view(const kiln_tensor* in, const char* parameter) { return view(given(in, parameter)); }

template <class Byte, class Data>
std::span<Byte> bytes_of(Data* data, std::size_t count, const char* parameter) {
  return items(static_cast<Byte*>(data), count, parameter);
}

const kiln::Weights& weights_of(const kiln_weights* handle) { return given(handle, "weights").weights; }

std::optional<kiln::AttentionStrides> strides_of(const kiln_attention_strides* in) {
  if (in == nullptr) return std::nullopt;
  return kiln::AttentionStrides{in->token, in->head, in->sequence};
}

kiln::Attention attention_of(const kiln_attention_args& in) {
  kiln::Attention out{.shape = {.queries = in.queries,
                                .keys = in.keys,
                                .heads = in.heads,
                                .kv_heads = in.kv_heads,
                                .head_size = in.head_size,
                                .value_size = in.value_size,
                                .key_format = static_cast<Format>(in.key_format),
                                .value_format = static_cast<Format>(in.value_format)},
                      .y = in.y,
                      .q = in.q,
                      .k = in.k,
                      .v = in.v,
                      .stream = in.stream,
                      .y_strides = strides_of(in.y_strides),
                      .q_strides = strides_of(in.q_strides),
                      .k_strides = strides_of(in.k_strides),
                      .v_strides = strides_of(in.v_strides),
                      .causal = in.causal,
                      .mask = {.values = in.mask, .strides = strides_of(in.mask_strides)},
                      .key_counts = in.key_counts,
                      .softcap = in.softcap,
                      .alibi_max_bias = in.alibi_max_bias,
                      .sinks = in.sinks};
  set_if_given(out.shape.sequences, in.sequences);
  set_if_given(out.mask.heads, in.mask_heads);
  set_if_given(out.mask.sequences, in.mask_sequences);
  set_if_given(out.scale, in.scale);
  return out;
}

kiln::Rope rope_of(const kiln_rope_args& in) {
  const auto part_of = [](const kiln_rope_part& part) {
    return kiln::Rope::Part{view(part.y), view(part.x), view(part.norm_weight), view(part.slots), !part.store_only};
  };
  kiln::Rope out{.parts = converted(in.parts, in.part_count, "parts", part_of),
                 .positions = view(in.positions),
                 .dimensions = in.dimensions,
                 .offset = in.offset,
                 .neox = in.neox,
                 .frequency_factors = view(in.frequency_factors),
                 .yarn_factor = in.yarn_factor,
                 .original_context = in.original_context,
                 .norm_epsilon = in.norm_epsilon,
                 .stream = in.stream};
  set_if_given(out.base, in.base);
  set_if_given(out.frequency_scale, in.frequency_scale);
  set_if_given(out.attention_factor, in.attention_factor);
  set_if_given(out.beta_fast, in.beta_fast);
  set_if_given(out.beta_slow, in.beta_slow);
  return out;
}

}  // namespace

kiln_status kiln_parse_format(const char* text, kiln_type* format) {
  return guarded([&] { given(format, "format") = static_cast<kiln_type>(kiln::parse_format(&given(text, "text"))); });
}

kiln_status kiln_row_bytes(kiln_type format, int64_t columns, size_t* bytes) {
  return guarded([&] { given(bytes, "bytes") = row_bytes(static_cast<Format>(format), columns); });
}

kiln_status kiln_decode(kiln_type format, const void* blocks, size_t bytes, float* values, size_t count) {
  return guarded([&] {
    decode(static_cast<Format>(format), bytes_of<const std::byte>(blocks, bytes, "blocks"),
           items(values, count, "values"));
  });
}

kiln_status kiln_weights_create(const kiln_device* device, const kiln_weights_shape* shape, const void* data,
                                size_t bytes, kiln_weights** weights) {
  return create(weights, [&] {
    return new kiln_weights{
        {device_of(device), shape_of(given(shape, "shape")), bytes_of<const std::byte>(data, bytes, "data")}};
  });
}

void kiln_weights_destroy(kiln_weights* weights) { delete weights; }

kiln_status kiln_weights_download(const kiln_weights* weights, void* data, size_t bytes) {
  return guarded([&] { weights_of(weights).download(bytes_of<std::byte>(data, bytes, "data")); });
}

kiln_status kiln_matmul(const kiln_weights* weights, const kiln_matmul_args* args) {
  return guarded([&] {
    const kiln_matmul_args& in = given(args, "args");
    matmul(weights_of(weights), {.y = in.y,
                                 .x = in.x,
                                 .tokens = in.tokens,
                                 .stream = in.stream,
                                 .y_stride = in.y_stride,
                                 .x_stride = in.x_stride,
                                 .bias = in.bias,
                                 .gate = in.gate != nullptr ? &in.gate->weights : nullptr,
                                 .gate_bias = in.gate_bias,
                                 .activation = static_cast<kiln::Activation>(in.activation),
                                 .residual = in.residual,
                                 .experts = in.experts,
                                 .experts_used = in.experts_used,
                                 .x_per_expert = in.x_per_expert});
  });
}

kiln_status kiln_attention(const kiln_device* device, const kiln_attention_args* args) {
  return guarded([&] { attention(device_of(device), attention_of(given(args, "args"))); });
}

kiln_status kiln_dense(void* data, kiln_type type, const int64_t* sizes, size_t count, kiln_tensor* tensor) {
  return guarded([&] {
    std::array<std::int64_t, 4> all{1, 1, 1, 1};
    if (count > all.size()) {
      throw kiln::Error(kiln::ErrorCode::invalid_argument,
                        kiln::text::cat("a tensor has at most 4 dimensions, not ", count));
    }
    std::ranges::copy(items(sizes, count, "sizes"), all.begin());
    const Tensor made = dense(data, type_of(type), {all[0], all[1], all[2], all[3]});
    given(tensor, "tensor") = {.data = data, .type = type, .sizes = {}, .strides = {}};
    std::ranges::copy(made.sizes, tensor->sizes);
    std::ranges::copy(made.strides, tensor->strides);
  });
}

kiln_status kiln_matmul_views(const kiln_device* device, const kiln_tensor* y, const kiln_tensor* a,
                              const kiln_tensor* x, kiln_stream stream) {
  return guarded([&] { matmul(device_of(device), view(y, "y"), view(a, "a"), view(x, "x"), stream); });
}

kiln_status kiln_elementwise(const kiln_device* device, const kiln_tensor* y, const kiln_tensor* x,
                             const kiln_step* steps, size_t step_count, kiln_stream stream) {
  const auto step_of = [](const kiln_step& step) {
    return kiln::Step{static_cast<kiln::Op>(step.op), view(step.operand), step.a, step.b};
  };
  return guarded([&] {
    elementwise(device_of(device), view(y, "y"), view(x, "x"), converted(steps, step_count, "steps", step_of), stream);
  });
}

kiln_status kiln_copy(const kiln_device* device, const kiln_tensor* y, const kiln_tensor* x, kiln_stream stream) {
  return guarded([&] { kiln::copy(device_of(device), view(y, "y"), view(x, "x"), stream); });
}

kiln_status kiln_get_rows(const kiln_device* device, const kiln_tensor* y, const kiln_tensor* table,
                          const kiln_tensor* rows, kiln_stream stream) {
  return guarded([&] { get_rows(device_of(device), view(y, "y"), view(table, "table"), view(rows, "rows"), stream); });
}

kiln_status kiln_get_weight_rows(const kiln_tensor* y, const kiln_weights* table, const kiln_tensor* rows,
                                 kiln_stream stream) {
  return guarded([&] { get_rows(view(y, "y"), weights_of(table), view(rows, "rows"), stream); });
}

kiln_status kiln_set_rows(const kiln_device* device, const kiln_tensor* table, const kiln_tensor* x,
                          const kiln_tensor* rows, kiln_stream stream) {
  return guarded([&] { set_rows(device_of(device), view(table, "table"), view(x, "x"), view(rows, "rows"), stream); });
}

kiln_status kiln_add_rows(const kiln_device* device, const kiln_tensor* y, const kiln_tensor* x,
                          const kiln_tensor* table, const kiln_tensor* rows, kiln_stream stream) {
  return guarded([&] {
    add_rows(device_of(device), view(y, "y"), view(x, "x"), view(table, "table"), view(rows, "rows"), stream);
  });
}

kiln_status kiln_sum_rows(const kiln_device* device, const kiln_tensor* y, const kiln_tensor* x, kiln_stream stream) {
  return guarded([&] { sum_rows(device_of(device), view(y, "y"), view(x, "x"), stream); });
}

kiln_status kiln_normalize(const kiln_device* device, const kiln_norm_args* args) {
  return guarded([&] {
    const kiln_norm_args& in = given(args, "args");
    normalize(device_of(device), {.y = view(in.y),
                                  .x = view(in.x),
                                  .residual = view(in.residual),
                                  .sum = view(in.sum),
                                  .weight = view(in.weight),
                                  .bias = view(in.bias),
                                  .epsilon = in.epsilon,
                                  .centered = in.centered,
                                  .stream = in.stream});
  });
}

kiln_status kiln_softmax(const kiln_device* device, const kiln_softmax_args* args) {
  return guarded([&] {
    const kiln_softmax_args& in = given(args, "args");
    kiln::Softmax operation{.y = view(in.y),
                            .x = view(in.x),
                            .mask = view(in.mask),
                            .sinks = view(in.sinks),
                            .max_bias = in.max_bias,
                            .stream = in.stream};
    set_if_given(operation.scale, in.scale);
    softmax(device_of(device), operation);
  });
}

kiln_status kiln_rope(const kiln_device* device, const kiln_rope_args* args) {
  return guarded([&] { rope(device_of(device), rope_of(given(args, "args"))); });
}

kiln_status kiln_select_experts(const kiln_device* device, const kiln_routing_args* args) {
  return guarded([&] {
    const kiln_routing_args& in = given(args, "args");
    require_constant(in.scoring, 0, KILN_SCORING_SOFTMAX_OF_CHOSEN, "scoring");
    kiln::Routing routing{.experts = view(in.experts),
                          .weights = view(in.weights),
                          .logits = view(in.logits),
                          .bias = view(in.bias),
                          .normalize = in.normalize,
                          .stream = in.stream};
    if (in.scoring != 0) routing.scoring = static_cast<kiln::Scoring>(in.scoring - KILN_SCORING_NONE);
    set_if_given(routing.least_sum, in.least_sum);
    set_if_given(routing.scale, in.scale);
    select_experts(device_of(device), routing);
  });
}

kiln_status kiln_combine_experts(const kiln_device* device, const kiln_tensor* y, const kiln_tensor* x,
                                 const kiln_tensor* weights, const kiln_tensor* residual, kiln_stream stream) {
  return guarded([&] {
    combine_experts(device_of(device), view(y, "y"), view(x, "x"), view(weights, "weights"),
                    residual != nullptr ? view(*residual) : Tensor{}, stream);
  });
}
