#pragma once

#include <cstdint>
#include <span>

#include "kiln/format.hpp"
#include "kiln/options.hpp"
#include "measure/arguments.cuh"
#include "measure/gpu.hpp"

namespace kiln::measure {

/// How far results are from the reference. A NaN or an infinity among them makes both figures infinite.
struct Deviation {
  double squared = 0;  ///< the sum of squared errors over the reference's sum of squares
  double worst = 0;    ///< the largest error of any element, over the RMS of its token's reference

  [[nodiscard]] bool within(const Deviation& bound) const { return squared <= bound.squared && worst <= bound.worst; }
};

/// The most that a rung of this class may deviate on weights of this format.
Deviation tolerance(Precision precision, Format format);

/// Compares results on the device, `length` to a token and `stride` apart (default: `length`), with a dense reference.
Deviation compare(const Gpu& gpu, const float* results, const Array<double>& reference, std::int64_t length,
                  std::int64_t stride = 0);

Deviation summarize(std::span<const TokenError> tokens, std::int64_t length);

}  // namespace kiln::measure
