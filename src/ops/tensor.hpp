// Checks of the tensors that a caller passes, and their translation into what kernels read.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "kiln/tensor.hpp"
#include "tile/operand.cuh"

namespace kiln::ops {

namespace view = gpu::view;

/// Of one dimension, and of an operation's rows. Kernels count both in 32 bits; addresses have 64.
inline constexpr std::int64_t kLargestCount = std::int64_t{1} << 30;

/// Which types an operand may have.
enum class Types { f32, floats, formats, integers, i32, all };

[[nodiscard]] inline bool given(const Tensor& tensor) { return tensor.data != nullptr; }
[[nodiscard]] inline bool is(const Tensor& tensor, Type type) { return tensor.type == type; }
[[nodiscard]] bool is_empty(const Tensor& tensor);
[[nodiscard]] bool is_quantized(const Tensor& tensor);
[[nodiscard]] int block_length(Type type);
[[nodiscard]] int block_bytes(Type type);
[[nodiscard]] std::string describe(const Tensor& tensor);  ///< such as "f16 [128, 8, 1, 1]"

/// The tensor with a dimension of size 1 put first, and without its last, which must be of size 1.
[[nodiscard]] Tensor one_a_row(const Tensor& tensor);

/// Throws invalid_argument, naming the operation and the operand.
class Check {
 public:
  explicit Check(const char* operation) : operation_(operation) {}

  void tensor(const char* name, const Tensor& tensor, Types types) const;
  void shape(const char* name, const Tensor& tensor, const std::array<std::int64_t, 4>& sizes) const;
  void repeats(const char* name, const Tensor& tensor, const std::array<std::int64_t, 4>& sizes) const;

  /// An operand that may be left out. If given, it is of a float type, and its rows repeat those of `result`.
  void optional_rows(const char* name, const Tensor& tensor, const Tensor& result) const;

  /// The product, which must not pass kLargestCount.
  [[nodiscard]] int count(const char* what, std::initializer_list<std::int64_t> factors) const;

  [[noreturn]] void fail(const std::string& problem) const;

 private:
  const char* operation_;
};

/// Row r of an operation lies (r / inner) % size steps of `stride` bytes along this axis.
struct Axis {
  std::int64_t inner, size, stride;
};

/// It is wide if its rows have no gaps and are aligned to `vector` elements.
[[nodiscard]] view::Operand operand_of(const Tensor& tensor, std::initializer_list<Axis> axes, std::int64_t rows,
                                       int vector = 4);

}  // namespace kiln::ops
