#include "measure/accuracy.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "measure/kernels.hpp"

namespace kiln::measure {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Where the reference is all zeros, only zeros are right.
double relative(double error, double scale) { return error == 0 ? 0 : error / scale; }

}  // namespace

Deviation tolerance(Precision precision, Format format) {
  if (precision == Precision::fp4) return {.squared = 5e-2, .worst = infinity};
  if (precision == Precision::int8) return {.squared = 5e-4, .worst = 0.2};
  return {.squared = format == Format::bf16 ? 1e-4 : 1e-5, .worst = 0.02};
}

Deviation summarize(std::span<const TokenError> tokens, std::int64_t length) {
  double error_squares = 0;
  double reference_squares = 0;
  double worst = 0;
  for (const TokenError& token : tokens) {
    error_squares += token.error_squares;
    reference_squares += token.reference_squares;
    const double rms = std::sqrt(token.reference_squares / static_cast<double>(length));
    worst = std::max(worst, relative(token.largest_error, rms));
  }
  if (!std::isfinite(error_squares)) return {.squared = infinity, .worst = infinity};
  return {.squared = relative(error_squares, reference_squares), .worst = worst};
}

Deviation compare(const Gpu& gpu, const float* results, const Array<double>& reference, std::int64_t length,
                  std::int64_t stride) {
  if (length <= 0 || reference.size() == 0 || reference.size() % length != 0) {
    throw Error(ErrorCode::invalid_argument, "the reference must hold one whole token or more");
  }
  const Array<TokenError> tokens(gpu, reference.size() / length);
  kernel(gpu, Tool::compare)
      .launch({.grid = static_cast<unsigned>(tokens.size()), .block = block_threads, .stream = gpu.stream()},
              CompareArguments{tokens.data(), results, reference.data(), length, stride == 0 ? length : stride});
  return summarize(tokens.download(), length);
}

}  // namespace kiln::measure
