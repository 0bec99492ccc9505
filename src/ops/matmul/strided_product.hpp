#pragma once

#include <optional>

#include "kiln/tensor.hpp"
#include "ops/matmul/strided_plan.hpp"

namespace kiln::ops {

/// kiln::matmul. Tests and benchmarks name the ladder to start from, where it would take the fastest.
void strided_product(const Device& device, const Tensor& y, const Tensor& a, const Tensor& x, Stream stream,
                     std::optional<StridedKernel> forced);

}  // namespace kiln::ops
