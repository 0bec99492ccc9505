#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

/// A field is its length in eight bytes, least significant first, and then its bytes.
namespace kiln::cache {

inline constexpr std::size_t length_bytes = 8;

inline std::string little_endian(std::uint64_t number) {
  std::string bytes(length_bytes, '\0');
  for (std::size_t i = 0; i < length_bytes; ++i) bytes[i] = static_cast<char>(number >> (8 * i));
  return bytes;
}

inline void append_field(std::string& out, std::string_view field) {
  out += little_endian(field.size());
  out += field;
}

/// Takes a field off the front of `bytes`; nothing if they do not hold a whole one.
inline std::optional<std::string_view> take_field(std::string_view& bytes) {
  if (bytes.size() < length_bytes) return std::nullopt;
  std::uint64_t length = 0;
  for (std::size_t i = 0; i < length_bytes; ++i)
    length |= std::uint64_t{static_cast<std::uint8_t>(bytes[i])} << (8 * i);
  if (length > bytes.size() - length_bytes) return std::nullopt;
  const std::string_view field = bytes.substr(length_bytes, length);
  bytes.remove_prefix(length_bytes + length);
  return field;
}

}  // namespace kiln::cache
