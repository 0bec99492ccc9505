#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace kiln::gguf {

/// Limits of one file, far above any real model's.
inline constexpr std::uint64_t max_tensors = 1 << 18;
inline constexpr std::uint64_t max_keys = 1 << 16;
inline constexpr std::uint64_t max_name_bytes = 65535;
inline constexpr std::uint64_t max_header_bytes = 256 << 20;
inline constexpr int max_array_nesting = 8;

struct Tensor {
  std::string_view name;
  std::uint32_t type = 0;
  std::array<std::int64_t, 4> extents{1, 1, 1, 1};  ///< the length of a row first
  std::span<const std::byte> bytes;                 ///< empty if find_type() does not know the type
};

/// What a GGUF file of version 2 or 3 says of itself. It points into the file's bytes, and copies none of them.
class Header {
 public:
  /// Throws kiln::Error (bad_file) unless every known tensor lies within `file`.
  explicit Header(std::span<const std::byte> file);

  [[nodiscard]] const std::vector<Tensor>& tensors() const { return tensors_; }

  /// Nothing if the key is missing or holds another kind of value.
  [[nodiscard]] std::optional<std::int64_t> integer(std::string_view key) const;
  [[nodiscard]] std::optional<std::string_view> string(std::string_view key) const;

 private:
  /// From the value's type to its end.
  std::map<std::string_view, std::span<const std::byte>> values_;
  std::vector<Tensor> tensors_;
};

}  // namespace kiln::gguf
