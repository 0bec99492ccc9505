#include "cache/key.hpp"

#include <algorithm>

#include "cache/fields.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace kiln::cache {
namespace {

constexpr std::string_view digits = "0123456789abcdef";

Key to_key(XXH128_hash_t hash) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, hash);
  Key key;
  std::copy_n(canonical.digest, key.bytes.size(), key.bytes.begin());
  return key;
}

}  // namespace

Key Key::of(std::string_view bytes) { return to_key(XXH3_128bits(bytes.data(), bytes.size())); }

std::optional<Key> Key::parse(std::string_view hex) {
  Key key;
  if (hex.size() != 2 * key.bytes.size() || hex.find_first_not_of(digits) != std::string_view::npos) {
    return std::nullopt;
  }
  for (std::size_t i = 0; i < key.bytes.size(); ++i) {
    key.bytes[i] = static_cast<std::uint8_t>(digits.find(hex[2 * i]) << 4 | digits.find(hex[2 * i + 1]));
  }
  return key;
}

std::string Key::hex() const {
  std::string out;
  for (const std::uint8_t byte : bytes) {
    out += digits[byte >> 4];
    out += digits[byte & 15];
  }
  return out;
}

struct Hasher::State {
  XXH3_state_t xxh3;
};

Hasher::Hasher() : state_(std::make_unique<State>()) { XXH3_128bits_reset(&state_->xxh3); }

Hasher::~Hasher() = default;

Hasher& Hasher::add(std::string_view field) { return add_joined({&field, 1}); }

Hasher& Hasher::add_joined(std::span<const std::string_view> pieces) {
  std::size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  const std::string length = little_endian(size);
  XXH3_128bits_update(&state_->xxh3, length.data(), length.size());
  for (const std::string_view piece : pieces) XXH3_128bits_update(&state_->xxh3, piece.data(), piece.size());
  return *this;
}

Hasher& Hasher::add(std::uint64_t field) { return add(little_endian(field)); }

Hasher& Hasher::add(const Key& field) { return add(field.hex()); }

Key Hasher::finish() const { return to_key(XXH3_128bits_digest(&state_->xxh3)); }

}  // namespace kiln::cache
