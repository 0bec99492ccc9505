#include "measure/attention_case.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "measure/parallel.hpp"
#include "measure/random.hpp"
#include "ops/attention/operands.hpp"

namespace kiln::measure {
namespace {

constexpr float random_weights_rms = 0.02F;

/// The rows of a dense K or V.
struct KvLayout {
  KvLayout(const AttentionShape& of, Format row_format, int row_size)
      : shape(of), format(row_format), size(row_size), bytes(row_bytes(format, size)) {}

  [[nodiscard]] std::size_t offset(std::int64_t sequence, std::int64_t token, int head) const {
    return ((sequence * shape.keys + token) * shape.kv_heads + head) * bytes;
  }
  [[nodiscard]] std::vector<std::byte> random(std::uint64_t seed) const {
    if (shape.keys == 0) return {};
    return random_weights({format, shape.sequences * shape.keys * shape.kv_heads, size}, seed);
  }

  const AttentionShape& shape;
  Format format;
  int size;
  std::size_t bytes;
};

KvLayout keys_of(const AttentionShape& shape) { return {shape, shape.key_format, shape.head_size}; }
KvLayout values_of(const AttentionShape& shape) { return {shape, ops::value_format(shape), shape.value_size}; }

double alibi_slope(double max_bias, int head, int heads) {
  const int power = static_cast<int>(std::bit_floor(static_cast<unsigned>(heads)));
  if (head < power) return std::pow(std::exp2(-max_bias / power), head + 1);
  return std::pow(std::exp2(-max_bias / 2 / power), 2 * (head - power) + 1);
}

/// What is added to the score of each key in use.
std::vector<double> biases_of(const AttentionCase& input, std::int64_t sequence, std::int64_t query, int head) {
  const Attention& settings = input.settings;
  const AttentionShape& shape = settings.shape;
  std::int64_t keys = shape.keys;
  if (!input.key_counts.empty()) keys = std::clamp<std::int64_t>(input.key_counts[sequence], 0, keys);
  if (settings.causal) keys = std::max<std::int64_t>(keys - (shape.queries - 1 - query), 0);

  std::vector<float> values(keys);
  if (!input.mask.empty()) {
    const auto slice = sequence % settings.mask.sequences * settings.mask.heads + head % settings.mask.heads;
    const auto line = std::span(input.mask).subspan((slice * shape.queries + query) * shape.keys, keys);
    decode(Format::f16, std::as_bytes(line), values);
  } else if (settings.alibi_max_bias > 0) {
    std::iota(values.begin(), values.end(), static_cast<float>(1 - keys));
  }
  std::vector<double> biases(values.begin(), values.end());
  const double slope = alibi_slope(settings.alibi_max_bias, head, shape.heads);
  for (double& bias : biases) bias *= slope;
  return biases;
}

}  // namespace

AttentionCase::AttentionCase(const AttentionShape& given, std::uint64_t seed)
    : settings{.shape = ops::checked(given)},
      q(random_activations(rows() * shape().head_size, seed)),
      k(keys_of(shape()).random(seed + 1)),
      v(values_of(shape()).random(seed + 2)) {
  for (float& element : q) element /= random_weights_rms;
}

void AttentionCase::set_causal_mask() {
  const auto [queries, keys] = std::pair(shape().queries, shape().keys);
  mask.assign(queries * keys, hidden_key);
  for (std::int64_t query = 0; query < queries; ++query) {
    std::fill_n(mask.begin() + query * keys, std::max<std::int64_t>(keys - queries + query + 1, 0), 0);
  }
}

std::size_t AttentionCase::rows() const { return shape().sequences * shape().queries * shape().heads; }

std::span<std::byte> AttentionCase::key(std::int64_t sequence, std::int64_t token, int kv_head) {
  const KvLayout layout = keys_of(shape());
  return std::span(k).subspan(layout.offset(sequence, token, kv_head), layout.bytes);
}

std::span<std::byte> AttentionCase::value(std::int64_t sequence, std::int64_t token, int kv_head) {
  const KvLayout layout = values_of(shape());
  return std::span(v).subspan(layout.offset(sequence, token, kv_head), layout.bytes);
}

std::vector<double> AttentionCase::reference(std::size_t row) const {
  const auto token = static_cast<std::int64_t>(row) / shape().heads;
  const int head = static_cast<int>(row % shape().heads);
  const std::int64_t sequence = token / shape().queries;
  std::vector<float> decoded;
  const auto load = [&](const std::vector<std::byte>& tensor, const KvLayout& layout, std::int64_t index) {
    const int kv_head = head / (shape().heads / shape().kv_heads);
    decoded.resize(layout.size);
    decode(layout.format, std::span(tensor).subspan(layout.offset(sequence, index, kv_head), layout.bytes), decoded);
  };
  const KvLayout keys = keys_of(shape()), values = values_of(shape());
  const double scale = settings.scale ? *settings.scale : 1 / std::sqrt(shape().head_size);
  const double sink = sinks.empty() ? -HUGE_VAL : sinks[head];

  std::vector<double> scores = biases_of(*this, sequence, token % shape().queries, head);
  double maximum = sink;
  for (std::int64_t i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] == -HUGE_VAL) continue;
    load(k, keys, i);
    double product = 0;
    for (int j = 0; j < keys.size; ++j) product += double{decoded[j]} * q[row * keys.size + j];
    product *= scale;
    scores[i] += settings.softcap == 0 ? product : settings.softcap * std::tanh(product / settings.softcap);
    maximum = std::max(maximum, scores[i]);
  }

  std::vector<double> result(values.size);
  double total = sink == -HUGE_VAL ? 0 : std::exp(sink - maximum);
  for (std::int64_t i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] == -HUGE_VAL) continue;
    load(v, values, i);
    const double weight = std::exp(scores[i] - maximum);
    total += weight;
    for (int j = 0; j < values.size; ++j) result[j] += weight * decoded[j];
  }
  for (double& element : result) element = total == 0 ? 0 : element / total;
  return result;
}

Deviation AttentionCase::deviation(std::span<const float> results, std::size_t step) const {
  std::vector<TokenError> errors((rows() + step - 1) / step);
  for_pieces(errors.size(), 1, [&](std::size_t index, std::size_t /*count*/) {
    const std::vector<double> expected = reference(index * step);
    TokenError& error = errors[index];
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const double difference = std::abs(results[index * step * expected.size() + i] - expected[i]);
      error.error_squares += difference * difference;
      error.reference_squares += expected[i] * expected[i];
      error.largest_error = std::max(error.largest_error, difference);
    }
  });
  return summarize(errors, shape().value_size);
}

Deviation AttentionCase::tolerance() const {
  return measure::tolerance(Precision::f16,
                            shape().key_format == Format::bf16 ? Format::bf16 : ops::value_format(shape()));
}

DeviceAttention::DeviceAttention(const Gpu& gpu, const AttentionCase& input)
    : operation(input.settings), y(gpu, input.rows() * input.shape().value_size) {
  const auto upload = [&]<class T>(const std::vector<T>& values) -> const T* {
    if (values.empty()) return nullptr;
    inputs.push_back(gpu.allocate(values.size() * sizeof(T)));
    gpu.upload(inputs.back().get(), std::as_bytes(std::span(values)));
    return static_cast<const T*>(inputs.back().get());
  };
  operation.y = y.data();
  operation.q = upload(input.q);
  operation.k = upload(input.k);
  operation.v = upload(input.v);
  operation.mask.values = upload(input.mask);
  operation.sinks = upload(input.sinks);
  operation.key_counts = upload(input.key_counts);
  operation.stream = gpu.stream();
}

}  // namespace kiln::measure
