#include "ggml/operand.hpp"

#include <algorithm>

#include "ops/tensor.hpp"

namespace kiln::ggml {
namespace {

std::int64_t row_size(Type type, std::int64_t columns) {
  return columns / ops::block_length(type) * ops::block_bytes(type);
}

}  // namespace

bool Operand::is_float() const { return is(Format::f32) || is(Format::f16) || is(Format::bf16); }

bool Operand::is_quantized() const { return ops::block_length(type) > 1; }

bool Operand::has_dense_rows() const {
  return sizes[0] == ops::block_length(type) || strides[0] == ops::block_bytes(type);
}

bool Operand::is_dense() const { return row_stride() == row_size(type, sizes[0]); }

std::optional<std::int64_t> Operand::row_stride() const {
  const std::int64_t least = row_size(type, sizes[0]);
  std::int64_t stride = least;
  std::int64_t before = 1;
  for (int d = 1; d < 4; before *= sizes[d++]) {
    if (sizes[d] <= 1 || before == 0) continue;
    if (before == 1) stride = strides[d];
    if (strides[d] != before * stride) return std::nullopt;
  }
  return has_dense_rows() && stride >= least ? std::optional(stride) : std::nullopt;
}

Operand Operand::reshaped(const Sizes& shape) const {
  const std::int64_t row = row_size(type, shape[0]);
  return {value, offset, type, shape, {ops::block_bytes(type), row, row * shape[1], row * shape[1] * shape[2]}};
}

bool same_layout(const Operand& a, const Operand& b) {
  if (a.type != b.type || a.sizes != b.sizes) return false;
  for (int d = 0; d < 4; ++d) {
    if (a.sizes[d] > 1 && a.strides[d] != b.strides[d]) return false;
  }
  return true;
}

bool alike(const Operand& a, const Operand& b) {
  return a.value == b.value && a.offset == b.offset && same_layout(a, b);
}

bool same_elements(const Operand& a, const Operand& b) {
  return alike(a, b) || (a.is_dense() && b.is_dense() && a.elements() == b.elements() && alike(a.reshaped(b.sizes), b));
}

std::optional<Type> type_of(const abi::Tensor& tensor) {
  if (const auto integer = static_cast<Integer>(tensor.type); integer == Integer::i32 || integer == Integer::i64) {
    return integer;
  }
  const auto format = static_cast<Format>(tensor.type);
  return std::ranges::count(formats(), format) > 0 ? std::optional<Type>(format) : std::nullopt;
}

std::size_t bytes_of(const abi::Tensor& tensor) {
  if (is_empty(tensor)) return 0;
  const Type type = type_of(tensor).value_or(Format::f32);
  std::int64_t bytes = ops::block_bytes(type) + (tensor.sizes[0] / ops::block_length(type) - 1) * tensor.strides[0];
  for (int d = 1; d < 4; ++d) bytes += (tensor.sizes[d] - 1) * tensor.strides[d];
  return bytes;
}

}  // namespace kiln::ggml
