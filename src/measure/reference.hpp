#pragma once

#include <cstddef>
#include <span>

#include "kiln/matmul.hpp"
#include "measure/gpu.hpp"

namespace kiln::measure {

/// Products in f64 on weights that the host decoded. Shares no device code with the kernels that it checks.
class Reference {
 public:
  /// `bytes` are laid out as in a GGUF file. Holds four bytes of device memory a weight.
  Reference(const Gpu& gpu, const WeightsShape& shape, std::span<const std::byte> bytes);

  /// The plain product, dense, as [token][row] or [token][slot][row]. Reads x, tokens, x_stride and the experts'
  /// fields; fused steps are the caller's to apply.
  [[nodiscard]] Array<double> multiply(const Matmul& product) const;

 private:
  Gpu gpu_;
  WeightsShape shape_;
  Array<float> weights_;
};

}  // namespace kiln::measure
