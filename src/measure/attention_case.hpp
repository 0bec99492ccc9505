#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kiln/attention.hpp"
#include "measure/accuracy.hpp"

namespace kiln::measure {

inline constexpr std::uint16_t hidden_key = 0xfc00;  ///< minus infinity, as f16

/// The inputs of an attention on the host, in the default layouts. An empty vector is an input left out.
struct AttentionCase {
  /// Random queries, keys and values, whose scores have an RMS near 1.
  AttentionCase(const AttentionShape& shape, std::uint64_t seed);

  /// A mask that hides what the causal flag would.
  void set_causal_mask();

  [[nodiscard]] const AttentionShape& shape() const { return settings.shape; }
  [[nodiscard]] std::size_t rows() const;  ///< of the results
  [[nodiscard]] std::span<std::byte> key(std::int64_t sequence, std::int64_t token, int kv_head);
  [[nodiscard]] std::span<std::byte> value(std::int64_t sequence, std::int64_t token, int kv_head);

  /// In f64, for a row of the results.
  [[nodiscard]] std::vector<double> reference(std::size_t row) const;

  /// How far `results` are from the reference, over every `step`-th row.
  [[nodiscard]] Deviation deviation(std::span<const float> results, std::size_t step = 1) const;
  [[nodiscard]] Deviation tolerance() const;

  Attention settings;  ///< all but its pointers and strides; the shape's defaults are filled in
  std::vector<float> q;
  std::vector<std::byte> k, v;
  std::vector<std::uint16_t> mask;
  std::vector<float> sinks;
  std::vector<std::int32_t> key_counts;
};

/// A case's inputs on the device, with room for its results.
struct DeviceAttention {
  DeviceAttention(const Gpu& gpu, const AttentionCase& input);

  Attention operation;
  Array<float> y;
  std::vector<std::shared_ptr<void>> inputs;
};

}  // namespace kiln::measure
