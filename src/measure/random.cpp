#include "measure/random.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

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

/// `code_rms` is the RMS of a block of uniform codes under a scale of 1.
void store_signed_scale(std::byte* at, float code_rms, Random& random) {
  const float sign = random.below(2) == 0 ? 1 : -1;
  store(at, to_f16(sign * random.between(0.5F, 1.5F) * weight_rms / code_rms));
}

/// For formats with unsigned codes, where a second factor, near `centre` times the scale, brings the mean to 0.
void store_scale_and_offset(std::byte* at, float code_rms, float centre, Random& random) {
  const float scale = random.between(0.5F, 1.5F) * weight_rms / code_rms;
  store(at, to_f16(scale));
  store(at + 2, to_f16(scale * centre * random.between(0.9F, 1.1F)));
}

/// Makes a block of random bytes a realistic one.
void finish_block(Format format, std::byte* block, Random& random) {
  switch (format) {
    case Format::f32:
      return store(block, random.bell() * weight_rms);
    case Format::f16:
      return store(block, to_f16(random.bell() * weight_rms));
    case Format::bf16:
      return store(block, static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(random.bell() * weight_rms) >> 16));
    case Format::q4_0:
      return store_signed_scale(block, 4.6F, random);
    case Format::q4_1:
      return store_scale_and_offset(block, 4.6F, -7.5F, random);
    case Format::q5_0:
      return store_signed_scale(block, 9.2F, random);
    case Format::q5_1:
      return store_scale_and_offset(block, 9.2F, -15.5F, random);
    case Format::q8_0:
      return store_signed_scale(block, 74, random);
    case Format::q2_k:
      return store_scale_and_offset(block + 80, 14, 1.5F, random);
    case Format::q3_k:
      return store_signed_scale(block + 108, 43, random);
    case Format::q4_k:
      return store_scale_and_offset(block, 258, 7.5F, random);
    case Format::q5_k:
      return store_scale_and_offset(block, 527, 15.5F, random);
    case Format::q6_k:
      return store_signed_scale(block + 208, 1367, random);
    case Format::iq4_nl:
      return store_signed_scale(block, 67, random);
    case Format::iq4_xs:
      return store_signed_scale(block, 1240, random);
    case Format::mxfp4:
      return store(block, static_cast<std::uint8_t>(119 + random.below(3)));
    case Format::nvfp4:
      // Both subnormal and normal scales, as in real files.
      for (int i = 0; i < 4; ++i) store(block + i, static_cast<std::uint8_t>(1 + random.below(10)));
      return;
  }
}

}  // namespace

std::vector<std::byte> random_weights(const WeightsShape& shape, std::uint64_t seed) {
  const std::size_t block_bytes = row_bytes(shape.format, block_length(shape.format));
  std::vector<std::byte> bytes(row_bytes(shape.format, shape.columns) * shape.rows * shape.matrices);
  const auto piece_bytes = piece_values / block_length(shape.format) * block_bytes;
  for_pieces(bytes.size(), piece_bytes, [&](std::size_t first, std::size_t count) {
    Random random(seed, first);
    random.fill(std::span(bytes).subspan(first, count));
    for (std::size_t at = first; at < first + count; at += block_bytes) finish_block(shape.format, &bytes[at], random);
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
