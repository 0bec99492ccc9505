#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kiln/matmul.hpp"
#include "measure/accuracy.hpp"
#include "measure/reference.hpp"

namespace kiln::measure {

struct MatmulResult {
  Plan plan;
  double microseconds = 0;
  double weight_bytes = 0;  ///< of the matrices that the product reads
  double operations = 0;    ///< two for each multiply and add
  Deviation deviation;
  bool correct = false;  ///< within the class of the plan's rung
};

/// Checks and times products with one tensor of weights, of which it loads enough copies to defeat the L2 cache.
class MatmulBench {
 public:
  MatmulBench(const Gpu& gpu, const WeightsShape& shape, std::span<const std::byte> bytes);

  /// On random activations; with `experts_used`, on a random routing among the matrices.
  [[nodiscard]] MatmulResult run(std::int64_t tokens, int experts_used = 0) const;

  /// The one-time cost of uploading and repacking one copy.
  [[nodiscard]] double load_microseconds() const { return load_microseconds_; }

  [[nodiscard]] const std::vector<Weights>& copies() const { return copies_; }
  [[nodiscard]] const Reference& reference() const { return reference_; }

 private:
  Gpu gpu_;
  WeightsShape shape_;
  Reference reference_;
  std::vector<Weights> copies_;
  double load_microseconds_ = 0;
};

}  // namespace kiln::measure
