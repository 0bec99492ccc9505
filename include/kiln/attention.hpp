#pragma once

#include <cstdint>
#include <optional>

#include "kiln/format.hpp"
#include "kiln/runtime.hpp"

namespace kiln {

struct AttentionShape {
  std::int64_t queries = 1;  ///< of each sequence
  std::int64_t keys = 0;     ///< of each sequence
  int heads = 1;
  int kv_heads = 0;    ///< a divisor of heads; default: heads
  int head_size = 0;   ///< a multiple of 8, up to 576
  int value_size = 0;  ///< likewise, up to 512; default: head_size
  int sequences = 1;
  Format key_format = Format::f16;       ///< f32, f16, bf16, f8_e4m3, q8_0, q4_0, q4_1, q5_0, q5_1 or iq4_nl
  std::optional<Format> value_format{};  ///< default: key_format
};

/// Bytes from one row of a tensor to the next, along each axis. Zero repeats a row.
struct AttentionStrides {
  std::int64_t token = 0;
  std::int64_t head = 0;
  std::int64_t sequence = 0;
};

/// f16 values that are added to the scores, a row for each query. Minus infinity hides a key.
struct AttentionMask {
  const void* values = nullptr;
  int heads = 1;                              ///< head h takes mask h % heads
  int sequences = 1;                          ///< likewise
  std::optional<AttentionStrides> strides{};  ///< default: [sequence][head][query][key]
};

/// y = softmax(cap(scale * q . k) + slope * mask) v. Pointers are the device's, and y overlaps no input. A query that
/// sees no key gives zeros, and what it does not see cannot affect it.
struct Attention {
  AttentionShape shape{};
  float* y = nullptr;
  const float* q = nullptr;
  const void* k = nullptr;
  const void* v = nullptr;
  Stream stream = nullptr;

  /// The default of each is [sequence][token][head][element].
  std::optional<AttentionStrides> y_strides{}, q_strides{}, k_strides{}, v_strides{};

  bool causal = false;  ///< the last query sees all keys, and each earlier one a key fewer
  AttentionMask mask{};
  /// [sequence]: how many of the keys are in use. It is read on the device, so a captured graph serves any length.
  const std::int32_t* key_counts = nullptr;

  std::optional<float> scale{};  ///< default: 1 / sqrt(head_size)
  float softcap = 0;             ///< cap(s) = softcap * tanh(s / softcap); 0 for none
  float alibi_max_bias = 0;      ///< gives each head's slope; with no mask, that multiplies minus the key's distance
  const float* sinks = nullptr;  ///< [head]: the score of one more key, whose value is zero
};

KILN_API void attention(const Device& device, const Attention& operation);

/// The ladder for a shape. Compiles nothing.
KILN_API Plan explain(const Device& device, const AttentionShape& shape);

}  // namespace kiln
