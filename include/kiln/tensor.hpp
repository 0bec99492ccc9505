#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <variant>

#include "kiln/format.hpp"
#include "kiln/runtime.hpp"

namespace kiln {

/// The values are GGUF's type numbers.
enum class Integer { i32 = 26, i64 = 27 };

using Type = std::variant<Format, Integer>;

/// A view of device memory, in the layout of a GGUF file. Dimension 0 runs along a row. It owns nothing, and an
/// optional operand is left out by leaving `data` null.
struct Tensor {
  void* data = nullptr;
  Type type = Format::f32;
  std::array<std::int64_t, 4> sizes{};    ///< in elements
  std::array<std::int64_t, 4> strides{};  ///< in bytes; strides[0] leads from one block of the format to the next
};

/// A tensor without gaps. Sizes that are left out are 1.
KILN_API Tensor dense(void* data, Type type, std::initializer_list<std::int64_t> sizes);

/// y[n, m, i, j] = the sum over k of a[k, n, i / r2, j / r3] * x[k, m, i, j], where r2 and r3 are how many times x's
/// outer sizes hold a's. x and y are f32, and `a` has any format. For constant weights, class Weights is faster.
KILN_API void matmul(const Device& device, const Tensor& y, const Tensor& a, const Tensor& x, Stream stream = nullptr);

}  // namespace kiln
