#pragma once

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace kiln::text {

template <class Part>
void append(std::string& out, const Part& part) {
  if constexpr (std::is_same_v<Part, char>) {
    out += part;
  } else if constexpr (std::is_integral_v<Part>) {
    out += std::to_string(part);
  } else if constexpr (std::is_same_v<Part, std::filesystem::path>) {
    out += part.string();
  } else {
    out += std::string_view(part);
  }
}

/// Strings, characters, integers and paths, one after another: `cat("sm_", 90, 'a')`.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string out;
  (append(out, parts), ...);
  return out;
}

template <class Range>
std::string join(const Range& parts, std::string_view separator) {
  std::string out;
  std::string_view before;
  for (const auto& part : parts) {
    out += before;
    append(out, part);
    before = separator;
  }
  return out;
}

inline std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n\f\v";
  const auto first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

/// ASCII only, whatever the host's locale.
inline std::string lower(std::string_view text) {
  std::string out(text);
  for (char& c : out) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return out;
}

/// Nothing unless it is a word for on or for off.
inline std::optional<bool> parse_switch(std::string_view text) {
  const std::string word = lower(text);
  if (word == "1" || word == "on" || word == "true" || word == "yes") return true;
  if (word == "0" || word == "off" || word == "false" || word == "no" || word == "never") return false;
  return std::nullopt;
}

/// Drops the text up to and with the next separator, and returns it without that.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

/// The items of a list, trimmed, without the empty ones. They point into `text`.
inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> items;
  while (!text.empty()) {
    if (const auto item = trim(take_until(text, separator)); !item.empty()) items.push_back(item);
  }
  return items;
}

/// Nothing unless all of `text` is one number that fits.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace kiln::text
