#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "cache/key.hpp"

namespace kiln::cache {

using Attributes = std::map<std::string, std::string, std::less<>>;

/// One of a key's results. Its attributes tell it from the key's others: storing the same ones again replaces it.
/// They should hold no time, path or host name, or bundles are not reproducible.
struct Entry {
  Attributes attributes;
  std::string payload;

  bool operator==(const Entry&) const = default;
};

/// The most that an encoded entry may take.
inline constexpr std::uint64_t max_entry_bytes = 256 << 20;

/// The name of an entry among those of its key.
Key variant_of(const Attributes& attributes);

/// An entry as it lies on disk, in a bundle and on a server. docs/cache-format.md gives the layout.
std::string encode(const Key& key, const Entry& entry);

/// Nothing unless the bytes are a whole, unchanged entry of this very key.
std::optional<Entry> decode(const Key& key, std::string_view bytes);

/// Takes one entry off the front of several that were encoded one after another. Nothing if it is not whole.
std::optional<std::pair<Key, Entry>> take_entry(std::string_view& bytes);

}  // namespace kiln::cache
