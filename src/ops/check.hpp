// How an operation says why it cannot be done.
#pragma once

#include <initializer_list>
#include <string>

#include "ops/tensor.hpp"

namespace kiln::ops {

/// Which types an operand may have.
enum class Types { f32, floats, formats, integers, i32, all };

/// Throws invalid_argument, naming the operation and the operand.
class Check {
 public:
  explicit Check(const char* operation) : operation_(operation) {}

  void tensor(const char* name, const Tensor& tensor, Types types) const;
  void shape(const char* name, const Tensor& tensor, const Sizes& sizes) const;
  void f32(const char* name, const Tensor& tensor, const Sizes& sizes) const;  ///< both of the above
  void repeats(const char* name, const Tensor& tensor, const Sizes& sizes) const;

  /// An operand that may be left out. If given, it is of a float type, and its rows repeat those of `result`.
  void optional_rows(const char* name, const Tensor& tensor, const Tensor& result) const;

  /// The product, which must not pass largest_count.
  [[nodiscard]] int count(const char* what, std::initializer_list<std::int64_t> factors) const;

  [[noreturn]] void fail(const std::string& problem) const;

 private:
  const char* operation_;
};

}  // namespace kiln::ops
