#include "measure/random.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "formats/table.hpp"
#include "measure/parallel.hpp"

namespace kiln::measure {
namespace {

constexpr float weight_rms = 0.02F;
constexpr std::size_t piece_values = 1 << 18;

/// SplitMix64. The standard library's distributions differ between its implementations.
class Random {
 public:
  Random(std::uint64_t seed, std::uint64_t stream) : state_(mix(mix(seed) + stream)) {}

  std::uint64_t bits() { return mix(state_ += 0x9E3779B97F4A7C15); }
  std::uint64_t below(std::uint64_t bound) { return bits() % bound; }
  float between(float low, float high) { return low + (high - low) * static_cast<float>(bits() >> 40) * 0x1p-24F; }

  /// The sum of four uniform values, scaled to an RMS of 1.
  float bell() {
    const auto word = bits();
    const auto sum = (word & 0xFFFF) + (word >> 16 & 0xFFFF) + (word >> 32 & 0xFFFF) + (word >> 48);
    return (static_cast<float>(sum) - 131070) * (1.7320508F / 65536);
  }

  void fill(std::span<std::byte> bytes) {
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(std::uint64_t)) {
      const auto word = bits();
      std::memcpy(&bytes[at], &word, std::min(sizeof word, bytes.size() - at));
    }
  }

 private:
  static std::uint64_t mix(std::uint64_t word) {
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9;
    word = (word ^ word >> 27) * 0x94D049BB133111EB;
    return word ^ word >> 31;
  }

  std::uint64_t state_;
};

template <class T>
void store(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

/// Of four 16-bit words.
void store_in_top_nibbles(std::byte* to, std::uint16_t value) {
  for (int i = 0; i < 4; ++i)
    to[2 * i + 1] = (to[2 * i + 1] & std::byte{15}) | static_cast<std::byte>(value >> (4 * i) << 4);
}

/// Makes blocks of random bytes realistic ones, with a mean of 0 and an RMS near weight_rms.
class BlockFinisher {
 public:
  /// Decodes some blocks under factors of 1, to see what the real ones must be.
  explicit BlockFinisher(Format format) : info_(quant::info_of(format)) {
    if (info_.is_float() || info_.coding == gpu::Coding::e2m1) return;
    if (info_.has_offset) offset_ratio_ = -sample(1, 0).mean / sample(0, 1).mean;
    factor_ = weight_rms / sample(1, offset_ratio_).rms;
  }

  void finish(std::byte* block, Random& random) const {
    if (info_.is_float()) return store_float(block, random.bell() * weight_rms);
    // The four-bit floats have 8-bit scales. NVFP4's are both subnormal and normal, as in real files.
    if (info_.format == Format::mxfp4) return store(block, static_cast<std::uint8_t>(119 + random.below(3)));
    if (info_.format == Format::nvfp4) {
      for (int i = 0; i < 4; ++i) store(block + i, static_cast<std::uint8_t>(1 + random.below(10)));
      return;
    }
    const float sign = info_.has_offset || random.below(2) == 0 ? 1 : -1;
    const float factor = sign * random.between(0.5F, 1.5F) * factor_;
    store_factors(block, factor, factor * offset_ratio_ * random.between(0.9F, 1.1F));
  }

 private:
  struct Moments {
    float mean, rms;
  };

  void store_float(std::byte* to, float value) const {
    if (info_.format == Format::f32) return store(to, value);
    if (info_.format == Format::f8_e4m3) return store(to, static_cast<std::uint8_t>(gpu::float_to_e4m3(value)));
    store(to, info_.format == Format::f16 ? to_f16(value)
                                          : static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(value) >> 16));
  }

  void store_factors(std::byte* block, float of_scales, float of_offsets) const {
    if (info_.format == Format::q8_k) return store(block, of_scales);
    if (info_.format == Format::iq1_m) return store_in_top_nibbles(block + info_.factor_at, to_f16(of_scales));
    store(block + info_.factor_at, to_f16(of_scales));
    if (info_.has_offset) store(block + info_.factor_at + 2, to_f16(of_offsets));
  }

  [[nodiscard]] Moments sample(float of_scales, float of_offsets) const {
    std::vector<float> values(1 << 16);
    std::vector<std::byte> bytes(row_bytes(info_.format, std::ssize(values)));
    Random(0, 0).fill(bytes);
    for (std::size_t at = 0; at < bytes.size(); at += info_.block_bytes)
      store_factors(&bytes[at], of_scales, of_offsets);
    decode(info_.format, bytes, values);
    const auto count = static_cast<double>(values.size());
    return {
        static_cast<float>(std::accumulate(values.begin(), values.end(), 0.0) / count),
        static_cast<float>(std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / count))};
  }

  const quant::FormatInfo& info_;
  float factor_ = 1, offset_ratio_ = 0;
};

}  // namespace

std::vector<std::byte> random_weights(const WeightsShape& shape, std::uint64_t seed) {
  const std::size_t block_bytes = row_bytes(shape.format, block_length(shape.format));
  std::vector<std::byte> bytes(row_bytes(shape.format, shape.columns) * shape.rows * shape.matrices);
  const auto piece_bytes = piece_values / block_length(shape.format) * block_bytes;
  const BlockFinisher finisher(shape.format);
  for_pieces(bytes.size(), piece_bytes, [&](std::size_t first, std::size_t count) {
    Random random(seed, first);
    random.fill(std::span(bytes).subspan(first, count));
    for (std::size_t at = first; at < first + count; at += block_bytes) finisher.finish(&bytes[at], random);
  });
  return bytes;
}

std::vector<float> random_activations(std::size_t count, std::uint64_t seed) {
  std::vector<float> values(count);
  for_pieces(count, piece_values, [&](std::size_t first, std::size_t length) {
    Random random(~seed, first);
    for (float& value : std::span(values).subspan(first, length)) value = random.bell();
  });
  return values;
}

std::vector<std::int32_t> random_routing(std::int64_t tokens, int used, std::int64_t experts, std::uint64_t seed) {
  if (used < 0 || used > experts) throw Error(ErrorCode::invalid_argument, "more experts are used than there are");
  Random random(seed, 0);
  std::vector<std::int32_t> deck(experts);
  std::iota(deck.begin(), deck.end(), 0);
  std::vector<std::int32_t> routing;
  for (std::int64_t token = 0; token < tokens; ++token) {
    for (int slot = 0; slot < used; ++slot) {
      std::swap(deck[slot], deck[slot + random.below(experts - slot)]);
      routing.push_back(deck[slot]);
    }
  }
  return routing;
}

std::uint16_t to_f16(float value) {
  const float size = std::fabs(value);
  const auto bits = std::bit_cast<std::uint32_t>(size);
  std::uint32_t half = 0x7E00;
  if (size < 0x1p-14F) {
    half = static_cast<std::uint32_t>(std::lrint(size * 0x1p24F));
  } else if (!std::isnan(size)) {
    half = std::min((bits - 0x38000000 + 0xFFF + (bits >> 13 & 1)) >> 13, 0x7C00U);
  }
  return static_cast<std::uint16_t>((std::signbit(value) ? 0x8000 : 0) | half);
}

}  // namespace kiln::measure
