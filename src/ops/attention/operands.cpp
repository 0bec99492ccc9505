#include "ops/attention/operands.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "platform/text.hpp"

namespace kiln::ops {
namespace {

using gpu::attention::View;

constexpr int largest_head = 576, largest_value = 512;
constexpr int largest_softcap = 1024;  // a score's error grows with it
constexpr std::int64_t most_keys = std::int64_t{1} << 30;
constexpr std::int64_t most_group_rows = (1 << 24) - 1;  // the kernels divide these by a multiplication
constexpr std::int64_t most_rows = std::int64_t{1} << 30;
constexpr std::int64_t most_sequences = 65535;
constexpr int most_heads = 1 << 15;

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw Error(ErrorCode::invalid_argument, text::cat("attention: ", parts...));
}

void check_range(const char* what, std::int64_t value, std::int64_t least, std::int64_t most) {
  if (value < least || value > most) refuse(what, " must be from ", least, " to ", most, ", not ", value);
}

void check_row(const char* what, int size, Format format, int largest) {
  if (std::ranges::find(attention_formats, format) == attention_formats.end()) {
    refuse("keys and values must be f32, f16, bf16, f8_e4m3, q8_0, q4_0, q4_1, q5_0, q5_1 or iq4_nl, not ",
           name(format));
  }
  const int multiple = std::max(8, block_length(format));
  if (size < 1 || size > largest || size % multiple != 0) {
    refuse("with ", name(format), ", the ", what, " must be a multiple of ", multiple, " up to ", largest, ", not ",
           size);
  }
}

bool is_aligned(const View& view, std::int64_t bytes) {
  return (std::bit_cast<std::int64_t>(view.data) | view.token | view.head | view.sequence) % bytes == 0;
}

View view_of(const char* what, const void* data, const AttentionStrides& strides, std::int64_t alignment) {
  const View view{static_cast<gpu::u8*>(const_cast<void*>(data)), strides.token, strides.head, strides.sequence};
  if (!is_aligned(view, alignment)) refuse("the address and strides of ", what, " must be multiples of ", alignment);
  return view;
}

/// Rows must be as aligned as they would be in a dense tensor. The values of a quantised latent cannot be.
View rows_of(const char* what, const void* data, const std::optional<AttentionStrides>& strides, std::size_t bytes,
             std::int64_t heads, std::int64_t tokens, bool is_loaded_by_block = false) {
  if (data == nullptr && tokens > 0) refuse(what, " is null");
  const auto row = static_cast<std::int64_t>(bytes);
  const AttentionStrides dense{.token = row * heads, .head = row, .sequence = row * heads * tokens};
  return view_of(what, data, strides.value_or(dense), is_loaded_by_block ? 2 : std::gcd(row, 16));
}

void set_mask(gpu::attention::Operands& o, const AttentionMask& mask, const AttentionShape& shape) {
  o.mask_heads = o.mask_sequences = 1;
  if (mask.values == nullptr) return;
  check_range("the mask's heads", mask.heads, 1, shape.heads);
  check_range("the mask's sequences", mask.sequences, 1, shape.sequences);
  const std::int64_t line = 2 * shape.keys;
  const AttentionStrides dense{line, line * shape.queries, line * shape.queries * mask.heads};
  AttentionStrides strides = mask.strides.value_or(dense);
  if (shape.queries == 1) strides.token = 0;  // a stride that is never taken does not spoil the alignment
  if (mask.heads == 1) strides.head = 0;
  if (mask.sequences == 1) strides.sequence = 0;
  o.mask = view_of("the mask", mask.values, strides, 2);
  o.mask_aligned = is_aligned(o.mask, 16);
  o.mask_heads = mask.heads;
  o.mask_sequences = mask.sequences;
}

void set_scores(gpu::attention::Operands& o, const Attention& operation, const AttentionShape& shape) {
  const float scale = operation.scale.value_or(1 / std::sqrt(static_cast<float>(shape.head_size)));
  const float bias = operation.alibi_max_bias;
  if (!std::isfinite(scale)) refuse("the scale must be finite");
  if (!(operation.softcap >= 0 && operation.softcap <= largest_softcap)) {
    refuse("the softcap must be from 0, which means none, to ", largest_softcap);
  }
  if (!std::isfinite(bias) || bias < 0) refuse("ALiBi's greatest bias must be finite and not negative");
  if (bias > 0 && !operation.causal && operation.mask.values == nullptr) {
    refuse("ALiBi needs the keys' distances: give them in a mask, or set causal");
  }
  const bool vanishes = std::abs(scale) < 0x1p-60F;
  o.query_factor = vanishes ? scale : std::copysign(1.0F, scale);
  o.unit = vanishes ? 1 : std::abs(scale);
  o.softcap = operation.softcap;
  o.alibi_heads = static_cast<int>(std::bit_floor(static_cast<unsigned>(shape.heads)));
  o.alibi_rate = bias / static_cast<float>(o.alibi_heads);
}

}  // namespace

AttentionShape checked(AttentionShape shape) {
  if (shape.kv_heads == 0) shape.kv_heads = shape.heads;
  if (shape.value_size == 0) shape.value_size = shape.head_size;
  shape.value_format = value_format(shape);

  check_row("head size", shape.head_size, shape.key_format, largest_head);
  check_row("value size", shape.value_size, value_format(shape), largest_value);
  check_range("the heads", shape.heads, 1, most_heads);
  if (shape.kv_heads < 1 || shape.heads % shape.kv_heads != 0) {
    refuse(shape.heads, " heads cannot share ", shape.kv_heads, " KV heads evenly");
  }
  check_range("the sequences", shape.sequences, 1, std::min(most_sequences, most_rows / shape.heads));
  check_range("the keys", shape.keys, 0, most_keys / shape.sequences);
  check_range("the queries", shape.queries, 0,
              std::min(most_group_rows / (shape.heads / shape.kv_heads), most_rows / shape.heads / shape.sequences));
  return shape;
}

gpu::attention::Operands operands_of(const Attention& operation, const AttentionShape& shape) {
  gpu::attention::Operands o{};
  o.y = rows_of("y", operation.y, operation.y_strides, sizeof(float) * shape.value_size, shape.heads, shape.queries);
  o.q = rows_of("q", operation.q, operation.q_strides, sizeof(float) * shape.head_size, shape.heads, shape.queries);
  o.k = rows_of("k", operation.k, operation.k_strides, row_bytes(shape.key_format, shape.head_size), shape.kv_heads,
                shape.keys);
  o.v = rows_of("v", operation.v, operation.v_strides, row_bytes(value_format(shape), shape.value_size), shape.kv_heads,
                shape.keys, shape.head_size > 256 && block_length(value_format(shape)) > 1);
  if (operation.y == operation.q) refuse("y must not overlap q");
  o.sinks = operation.sinks;
  o.key_counts = operation.key_counts;
  o.queries = static_cast<int>(shape.queries);
  o.cell_count = o.keys = static_cast<int>(shape.keys);
  o.kv_heads = shape.kv_heads;
  o.group = shape.heads / shape.kv_heads;
  o.by_group = gpu::attention::Divisor::of(o.group);
  o.rows = o.queries * o.group;
  o.key_size = shape.head_size;
  o.value_size = shape.value_size;
  o.causal = operation.causal;
  set_mask(o, operation.mask, shape);
  set_scores(o, operation, shape);
  return o;
}

}  // namespace kiln::ops
