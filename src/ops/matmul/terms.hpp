// What a host may ask of one product beyond the fields of Matmul.
#pragma once

#include "kiln/matmul.hpp"

namespace kiln::ops {

/// The coarsest form that x may be converted to, finest first. The runtime's precision class is a limit too.
enum class Rounding { none, f16, int8, any };

struct MatmulTerms {
  Rounding rounding = Rounding::any;
  bool skips = false;  ///< a slot whose expert is -1 gets zeros, with no bias or residual, instead of NaN
};

void matmul(const Weights& weights, const Matmul& product, const MatmulTerms& terms);

}  // namespace kiln::ops
