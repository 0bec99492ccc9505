#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace kiln::cache {

/// An XXH3-128 hash, most significant byte first.
struct Key {
  std::array<std::uint8_t, 16> bytes{};

  /// The hash of these bytes alone, as `xxh128sum` prints it.
  static Key of(std::string_view bytes);
  /// The inverse of hex(): 32 digits in lower case.
  static std::optional<Key> parse(std::string_view hex);
  [[nodiscard]] std::string hex() const;

  bool operator==(const Key&) const = default;
  bool operator<(const Key& other) const { return bytes < other.bytes; }
};

/// Hashes a sequence of fields. Each is preceded by its length, so ("ab", "c") and ("a", "bc") differ.
class Hasher {
 public:
  Hasher();
  ~Hasher();

  Hasher& add(std::string_view field);
  /// One field that is these pieces, one after another.
  Hasher& add_joined(std::span<const std::string_view> pieces);
  Hasher& add(std::uint64_t field);
  Hasher& add(const Key& field);
  [[nodiscard]] Key finish() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::cache
