#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "ggml_abi/abi.hpp"
#include "kiln/tensor.hpp"

namespace kiln::ggml {

using Sizes = std::array<std::int64_t, 4>;

/// A view of one of a program's values. It has no address until the values are placed.
struct Operand {
  int value = -1;  ///< none: an optional operand that is left out
  std::int64_t offset = 0;
  Type type = Format::f32;
  Sizes sizes{};
  Sizes strides{};

  explicit operator bool() const { return value >= 0; }
  [[nodiscard]] bool is(Type wanted) const { return type == wanted; }
  [[nodiscard]] bool is_float() const;
  [[nodiscard]] bool is_quantized() const;
  [[nodiscard]] std::int64_t elements() const { return sizes[0] * rows(); }
  [[nodiscard]] std::int64_t rows() const { return sizes[1] * sizes[2] * sizes[3]; }

  [[nodiscard]] bool has_dense_rows() const;
  [[nodiscard]] bool is_dense() const;

  /// The bytes from each row to the next, if that is the same for all, they are dense, and they do not overlap.
  [[nodiscard]] std::optional<std::int64_t> row_stride() const;

  /// The dense operand that starts where this one does.
  [[nodiscard]] Operand reshaped(const Sizes& shape) const;

  /// With the value's memory at `base`.
  [[nodiscard]] Tensor at(std::byte* base) const { return {base + offset, type, sizes, strides}; }
};

/// Whether each element of one is the element of the other that has the same index. Two that are left out are alike.
[[nodiscard]] bool alike(const Operand& a, const Operand& b);

/// The same, but for the value.
[[nodiscard]] bool same_layout(const Operand& a, const Operand& b);

/// Whether they have the same elements in the same order, in whatever shape.
[[nodiscard]] bool same_elements(const Operand& a, const Operand& b);

/// Nothing for a type that kiln lacks.
[[nodiscard]] std::optional<Type> type_of(const abi::Tensor& tensor);

/// From the first byte of a tensor to its last. Its type is one of kiln's.
[[nodiscard]] std::size_t bytes_of(const abi::Tensor& tensor);

[[nodiscard]] inline bool is_empty(const abi::Tensor& tensor) { return std::ranges::count(tensor.sizes, 0) > 0; }

[[nodiscard]] inline const abi::Tensor& owner_of(const abi::Tensor& tensor) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter)
  return tensor.viewed != nullptr ? *tensor.viewed : tensor;
}

}  // namespace kiln::ggml
