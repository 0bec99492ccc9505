// Questions about a tensor, and other views of it. Pure functions, which read no data.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "kiln/tensor.hpp"

namespace kiln::ops {

using Sizes = std::array<std::int64_t, 4>;

/// The limit of one dimension, and of an operation's rows. Kernels count both in 32 bits; addresses have 64.
inline constexpr std::int64_t largest_count = std::int64_t{1} << 30;

[[nodiscard]] int block_length(Type type);
[[nodiscard]] int block_bytes(Type type);

/// False for an optional operand that is left out.
[[nodiscard]] inline bool given(const Tensor& tensor) { return tensor.data != nullptr; }
[[nodiscard]] inline bool is(const Tensor& tensor, Type type) { return tensor.type == type; }
[[nodiscard]] bool is_float(const Tensor& tensor);
[[nodiscard]] bool is_quantized(const Tensor& tensor);  ///< in blocks, or of 8-bit floats
[[nodiscard]] bool is_empty(const Tensor& tensor);

[[nodiscard]] inline std::int64_t rows_of(const Tensor& tensor) {
  return tensor.sizes[1] * tensor.sizes[2] * tensor.sizes[3];
}
[[nodiscard]] inline std::int64_t elements_of(const Tensor& tensor) { return tensor.sizes[0] * rows_of(tensor); }

[[nodiscard]] bool has_dense_rows(const Tensor& tensor);
[[nodiscard]] bool is_dense(const Tensor& tensor);
[[nodiscard]] inline bool is_dense_f32(const Tensor& tensor) { return is(tensor, Format::f32) && is_dense(tensor); }

/// The bytes from each row to the next, if that is the same for all, they are dense, and they do not overlap.
[[nodiscard]] std::optional<std::int64_t> row_stride(const Tensor& tensor);

/// Whether two tensors have the same type, sizes and strides, wherever they lie.
[[nodiscard]] bool same_layout(const Tensor& a, const Tensor& b);

/// Whether two tensors are the same view of the same memory. Two that are left out are alike.
[[nodiscard]] inline bool alike(const Tensor& a, const Tensor& b) { return a.data == b.data && same_layout(a, b); }

/// Whether two tensors have the same elements in the same order, in whatever shape.
[[nodiscard]] bool same_elements(const Tensor& a, const Tensor& b);

/// The dense tensor of these sizes that starts where this one does.
[[nodiscard]] Tensor reshaped(const Tensor& tensor, const Sizes& sizes);

/// The part of a tensor from index `first` on along one dimension, with `count` elements there.
[[nodiscard]] Tensor sliced(Tensor tensor, int dimension, std::int64_t first, std::int64_t count);

/// The tensor with a dimension of size 1 put first, and without its last, which must be of size 1.
[[nodiscard]] Tensor one_a_row(const Tensor& tensor);

/// With dimensions 0 and 1 exchanged. It is not of a quantised format.
[[nodiscard]] Tensor transposed(Tensor tensor);

/// The bytes from a tensor's first to its last. It has no negative stride.
[[nodiscard]] std::size_t span_of(const Tensor& tensor);

[[nodiscard]] std::string describe(const Sizes& sizes);    ///< such as "[128, 8, 1, 1]"
[[nodiscard]] std::string describe(const Tensor& tensor);  ///< such as "f16 [128, 8, 1, 1]"

}  // namespace kiln::ops
