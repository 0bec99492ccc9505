#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "measure/gpu.hpp"

namespace kiln::measure {

/// cuBLAS on random f16 operands, with f32 sums and f16 results: the yardstick for a product of the same shape.
class CublasBench {
 public:
  explicit CublasBench(const Gpu& gpu);
  ~CublasBench();

  /// Microseconds a product, by time_chain(); nothing if no installed cuBLAS serves this GPU.
  [[nodiscard]] std::optional<double> time(std::int64_t rows, std::int64_t columns, std::int64_t tokens) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::measure
