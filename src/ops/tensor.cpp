#include "ops/tensor.hpp"

#include <algorithm>

#include "ops/check.hpp"
#include "platform/system.hpp"
#include "platform/text.hpp"

namespace kiln {
namespace ops {

using text::cat;

namespace {

std::int64_t row_size(Type type, std::int64_t columns) { return columns / block_length(type) * block_bytes(type); }

}  // namespace

int block_length(Type type) {
  const Format* format = std::get_if<Format>(&type);
  return format != nullptr ? kiln::block_length(*format) : 1;
}

int block_bytes(Type type) {
  if (const Format* format = std::get_if<Format>(&type))
    return static_cast<int>(row_bytes(*format, block_length(type)));
  return type == Type(Integer::i64) ? 8 : 4;
}

bool is_float(const Tensor& tensor) {
  return is(tensor, Format::f32) || is(tensor, Format::f16) || is(tensor, Format::bf16);
}

bool is_quantized(const Tensor& tensor) { return std::holds_alternative<Format>(tensor.type) && !is_float(tensor); }

bool is_empty(const Tensor& tensor) { return std::ranges::count(tensor.sizes, 0) > 0; }

bool has_dense_rows(const Tensor& tensor) {
  return tensor.sizes[0] == block_length(tensor.type) || tensor.strides[0] == block_bytes(tensor.type);
}

bool is_dense(const Tensor& tensor) { return row_stride(tensor) == row_size(tensor.type, tensor.sizes[0]); }

std::optional<std::int64_t> row_stride(const Tensor& tensor) {
  const auto& [data, type, sizes, strides] = tensor;
  const std::int64_t least = row_size(type, sizes[0]);
  std::int64_t stride = least;
  std::int64_t before = 1;
  for (int d = 1; d < 4; before *= sizes[d++]) {
    if (sizes[d] <= 1 || before == 0) continue;
    if (before == 1) stride = strides[d];
    if (strides[d] != before * stride) return std::nullopt;
  }
  return has_dense_rows(tensor) && stride >= least ? std::optional(stride) : std::nullopt;
}

bool same_layout(const Tensor& a, const Tensor& b) {
  if (a.type != b.type || a.sizes != b.sizes) return false;
  for (int d = 0; d < 4; ++d) {
    if (a.sizes[d] > 1 && a.strides[d] != b.strides[d]) return false;
  }
  return true;
}

bool same_elements(const Tensor& a, const Tensor& b) {
  return alike(a, b) ||
         (is_dense(a) && is_dense(b) && elements_of(a) == elements_of(b) && alike(reshaped(a, b.sizes), b));
}

Tensor reshaped(const Tensor& tensor, const Sizes& sizes) {
  const std::int64_t row = row_size(tensor.type, sizes[0]);
  return {tensor.data, tensor.type, sizes, {block_bytes(tensor.type), row, row * sizes[1], row * sizes[1] * sizes[2]}};
}

Tensor sliced(Tensor tensor, int dimension, std::int64_t first, std::int64_t count) {
  const std::int64_t steps = dimension == 0 ? first / block_length(tensor.type) : first;
  tensor.data = static_cast<std::byte*>(tensor.data) + steps * tensor.strides.at(dimension);
  tensor.sizes.at(dimension) = count;
  return tensor;
}

Tensor one_a_row(const Tensor& tensor) {
  const auto& [data, type, sizes, strides] = tensor;
  return {data, type, {1, sizes[0], sizes[1], sizes[2]}, {0, strides[0], strides[1], strides[2]}};
}

Tensor transposed(Tensor tensor) {
  std::swap(tensor.sizes[0], tensor.sizes[1]);
  std::swap(tensor.strides[0], tensor.strides[1]);
  return tensor;
}

std::size_t span_of(const Tensor& tensor) {
  if (is_empty(tensor)) return 0;
  const auto& [data, type, sizes, strides] = tensor;
  std::int64_t bytes = block_bytes(type) + (sizes[0] / block_length(type) - 1) * strides[0];
  for (int d = 1; d < 4; ++d) bytes += (sizes[d] - 1) * strides[d];
  return bytes;
}

std::string describe(const Sizes& sizes) {
  return cat("[", sizes[0], ", ", sizes[1], ", ", sizes[2], ", ", sizes[3], "]");
}

std::string describe(const Tensor& tensor) {
  const Format* format = std::get_if<Format>(&tensor.type);
  return cat(format != nullptr ? name(*format) : is(tensor, Integer::i64) ? "i64" : "i32", " ", describe(tensor.sizes));
}

}  // namespace ops

Tensor dense(void* data, Type type, std::initializer_list<std::int64_t> sizes) {
  const ops::Check check("dense");
  if (sizes.size() > 4) check.fail(text::cat("a tensor has at most 4 dimensions, not ", sizes.size()));
  Tensor tensor{.data = data, .type = type, .sizes = {1, 1, 1, 1}};
  std::copy(sizes.begin(), sizes.end(), tensor.sizes.begin());
  std::int64_t stride = ops::block_bytes(type);
  for (int d = 0; d < 4; ++d) {
    tensor.strides[d] = stride;
    const std::int64_t steps = d == 0 ? tensor.sizes[0] / ops::block_length(type) : tensor.sizes[d];
    if (platform::overflows(stride, steps, stride)) check.fail(ops::describe(tensor) + " has more than 2^63 bytes");
  }
  return tensor;
}

}  // namespace kiln
