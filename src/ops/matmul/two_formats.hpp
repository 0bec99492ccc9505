// A matrix and a gate in another format, as the one format that kernels-src/matmul/two_formats.cuh makes of them.
#pragma once

#include <string>

#include "ops/matmul/method.hpp"

namespace kiln::ops {

class TwoFormats {
 public:
  /// Their pieces have one size.
  TwoFormats(Format matrix, Format gate);
  TwoFormats(const TwoFormats&) = delete;
  TwoFormats& operator=(const TwoFormats&) = delete;

  /// Only good for planning products.
  [[nodiscard]] const quant::FormatInfo& info() const { return info_; }

  /// From the methods of one kind that each has for itself.
  [[nodiscard]] Method method(const Method& of_matrix, const Method& of_gate) const;
  [[nodiscard]] jit::Rung rung(const Method& method) const;

 private:
  const quant::FormatInfo &matrix_, &gate_;
  std::string type_;
  quant::FormatInfo info_;
};

}  // namespace kiln::ops
