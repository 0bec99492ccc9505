#pragma once

namespace kiln::ops {

/// The coarsest form that x may be converted to, finest first. The runtime's precision class is a limit too.
enum class Rounding { none, f16, int8, any };

}  // namespace kiln::ops
