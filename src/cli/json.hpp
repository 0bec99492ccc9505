#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace kiln::cli {

/// A document to print. It keeps nlohmann-json, which is slow to compile, out of the commands' files.
struct Json {
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;

  Json() = default;
  Json(bool flag) : value(flag) {}
  Json(double number) : value(number) {}  ///< printed as null unless it is finite
  Json(std::integral auto number) : value(static_cast<std::int64_t>(number)) {}
  Json(const char* text) : value(std::string(text)) {}
  Json(std::string_view text) : value(std::string(text)) {}
  Json(const std::string& text) : value(text) {}
  Json(const std::filesystem::path& path) : value(path.string()) {}
  Json(Array items) : value(std::move(items)) {}
  Json(Object members) : value(std::move(members)) {}
  template <class T>
  Json(const std::vector<T>& items) : value(Array(items.begin(), items.end())) {}
  template <class T>
  Json(const std::optional<T>& item) : Json(item ? Json(*item) : Json()) {}

  /// Bytes that are not UTF-8 become U+FFFD.
  [[nodiscard]] std::string dump() const;

  std::variant<std::nullptr_t, bool, std::int64_t, double, std::string, Array, Object> value;
};

}  // namespace kiln::cli
