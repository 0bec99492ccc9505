#include "cache/entry.hpp"

#include "cache/fields.hpp"

namespace kiln::cache {
namespace {

constexpr std::string_view magic = "kiln-v1\n";
constexpr std::size_t checksum_digits = 32;
constexpr std::size_t max_attributes = 1024;

std::string encode_attributes(const Attributes& attributes) {
  std::string bytes;
  for (const auto& [name, value] : attributes) {
    append_field(bytes, name);
    append_field(bytes, value);
  }
  return bytes;
}

std::optional<Attributes> decode_attributes(std::string_view bytes) {
  Attributes attributes;
  while (!bytes.empty()) {
    const auto name = take_field(bytes);
    const auto value = take_field(bytes);
    if (!name || !value || attributes.size() == max_attributes) return std::nullopt;
    if (!attributes.emplace(*name, *value).second) return std::nullopt;
  }
  return attributes;
}

}  // namespace

Key variant_of(const Attributes& attributes) { return Key::of(encode_attributes(attributes)); }

std::string encode(const Key& key, const Entry& entry) {
  std::string body;
  append_field(body, key.hex());
  append_field(body, encode_attributes(entry.attributes));
  append_field(body, entry.payload);
  return std::string(magic) + Key::of(body).hex() + body;
}

std::optional<Entry> decode(const Key& key, std::string_view bytes) {
  if (!bytes.starts_with(magic) || bytes.size() < magic.size() + checksum_digits) return std::nullopt;
  std::string_view body = bytes.substr(magic.size() + checksum_digits);
  if (Key::of(body).hex() != bytes.substr(magic.size(), checksum_digits)) return std::nullopt;

  const auto owner = take_field(body);
  const auto packed = take_field(body);
  const auto payload = take_field(body);
  if (owner != key.hex() || !packed || !payload || !body.empty()) return std::nullopt;
  auto attributes = decode_attributes(*packed);
  if (!attributes) return std::nullopt;
  return Entry{std::move(*attributes), std::string(*payload)};
}

std::optional<std::pair<Key, Entry>> take_entry(std::string_view& bytes) {
  std::string_view rest = bytes.substr(std::min(magic.size() + checksum_digits, bytes.size()));
  const auto key = Key::parse(take_field(rest).value_or(""));
  if (!key || !take_field(rest) || !take_field(rest)) return std::nullopt;
  auto entry = decode(*key, bytes.substr(0, bytes.size() - rest.size()));
  if (!entry) return std::nullopt;
  bytes = rest;
  return std::pair(*key, std::move(*entry));
}

}  // namespace kiln::cache
