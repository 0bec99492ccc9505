#pragma once

#include <cstdint>
#include <optional>

#include "measure/gpu.hpp"

namespace kiln::measure {

/// Microseconds of a product of this shape by cuBLAS, on random f16 operands with f32 sums and f16 results, by
/// time_chain() over distinct weights. Nothing if no installed cuBLAS does that on this GPU.
std::optional<double> time_cublas(const Gpu& gpu, std::int64_t rows, std::int64_t columns, std::int64_t tokens);

}  // namespace kiln::measure
